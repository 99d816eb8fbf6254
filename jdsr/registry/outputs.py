"""What training and evaluation left on disk, which is all that registering needs."""

from jdsr.base.hashing import hash_file, hash_value
from jdsr.base.layout import evaluate_folder, train_folder
from jdsr.errors import JdsrError
from jdsr.evaluation.scores import MODEL, VALID, read_scores
from jdsr.registry.experiment import Experiment, validation_key
from jdsr.registry.lineage import Lineage
from jdsr.tracking.git import git_state
from jdsr.training.record import WEIGHTS, read_record


class Outputs:
    def __init__(self, experiment: Experiment) -> None:
        self.name = experiment.name
        self.train, self.evaluate = train_folder(self.name), evaluate_folder(self.name)
        self.record, self.scores = read_record(self.train), read_scores(self.evaluate)
        if self.scores.weights_sha256 != hash_file(self.train / WEIGHTS):
            raise JdsrError(f"{self.evaluate}: the scores of other weights; run `jdsr register {self.name}`")
        self.network_file: str = self.record.settings["network"]["file"]
        self.means = {
            group: {name: method.means for name, method in scored.methods.items()}
            for group, scored in self.scores.sets.items()
        }
        self.lineage = self._lineage(experiment)
        self.evaluation = hash_value([self.lineage.validation, self.means])

    def _lineage(self, experiment: Experiment) -> Lineage:
        scores, git = self.scores, git_state()
        return Lineage(
            weights=scores.weights_sha256,
            key=self.record.key,
            demonstration=scores.demonstration or experiment.demonstration,
            profile=experiment.profile,
            git_commit=git.commit if git else "none",
            git_dirty=git.dirty if git else None,
            dataset=experiment.dataset.folder.name,
            task=scores.task.describe(),
            train_data=self.record.data["train"],
            valid_data=self.record.data["valid"],
            validation=validation_key(scores.sets[VALID].fingerprint, scores.task, scores.settings),
            valid_psnr=self.means[VALID][MODEL]["psnr"],
            classical_psnr=self.means[VALID][scores.best_classical(VALID)]["psnr"],
        )
