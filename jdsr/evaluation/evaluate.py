"""Scoring a model and its rivals on a dataset's validation and test pictures, one picture at a time."""

from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
from torch import Tensor
from tqdm import tqdm

from jdsr.base.atomic import write_bytes
from jdsr.base.hashing import hash_value
from jdsr.base.layout import SCORED, in_workspace
from jdsr.base.probe import Probe, Proof, differing_parts, sketch
from jdsr.base.process import torch_owns_the_cores
from jdsr.datasets.store import Dataset, StoredPicture, pixel_digest
from jdsr.errors import JdsrError
from jdsr.evaluation.contender import TIMING, Bicubic, Contender, baselines
from jdsr.evaluation.examples import Candidate, ExampleChooser, crop_files, hardest_crop
from jdsr.evaluation.plan import Plan, Trained
from jdsr.evaluation.protocol import (
    LOWER_IS_BETTER,
    PSNR,
    EvaluateSettings,
    at_depth,
    flattered_notes,
    recognise,
    signature,
    solves,
)
from jdsr.evaluation.scores import (
    CROPS,
    ENSEMBLE,
    MODEL,
    START,
    MethodCost,
    MethodScores,
    Origin,
    Scores,
    SetScores,
    paired_gain,
    write_scores,
)
from jdsr.imaging.chain import Degradations
from jdsr.imaging.colour import to_uint8
from jdsr.inference.restorer import Restorer
from jdsr.models.network import Network, to_tensor
from jdsr.models.weights import read_description
from jdsr.settings import Settings

OWN_KINDS = {MODEL: "model", ENSEMBLE: "ensemble"}
PROBED_SIDE = 96  # of the output
NETWORK_ROUNDING, METRIC_ROUNDING = 1e-4, 1e-5


class Memo(Settings):
    """What is known of one method, whichever experiment asked. It only saves time."""

    proof: Proof
    cost: MethodCost
    seconds_per_pixel: float
    # By a fingerprint of the input and its ground truth: the usual metrics by name, and further ones by fingerprint.
    pictures: dict[str, dict[str, float]]
    weights: tuple[str, ...] = ()  # the SHA-256 of each file behind the method, for `jdsr clean`


class Evaluation:
    """A plan with its networks loaded."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.dataset, self.settings, self.notes = plan, plan.dataset, plan.settings, list(plan.notes)
        task = self.dataset.task
        others = {name: each.load() for name, each in plan.trained.items()}
        self.origins = {name: _origin(plan.trained[name], network) for name, network in others.items()}
        model = others.pop(MODEL)
        if not solves(model.task, task):
            raise JdsrError(
                f"{plan.trained[MODEL].path} does {model.task.describe()}, "
                f"but {self.dataset.folder} holds {task.describe()}; run `dvc repro` to train it again"
            )
        if START in others and not solves(others[START].task, task):
            self.notes.append(f"the start is not scored, since it does {others.pop(START).task.describe()}")
        self.contenders = baselines(task, self.settings.demosaicers, others) | {MODEL: Contender(model, steps=[MODEL])}
        if self.settings.self_ensemble:
            self.contenders[ENSEMBLE] = Contender(model, ensemble=True, steps=[MODEL])
        self.scorers = {metric.fingerprint(): metric.scorer("metrics") for metric in self.settings.metrics}

    def take_probe(self) -> Probe:
        """What today's code makes of small fixed inputs: each method with its weights, the tiling and the scoring."""
        probe, settings = {}, self.settings
        for name, contender in self.contenders.items():
            edges = [(each.geometry.multiple, each.geometry.halo) for each in contender.networks]
            output = contender.restore(contender.test_input(PROBED_SIDE))
            probe[f"method {name}"] = sketch(output, edges, tolerance=NETWORK_ROUNDING)
        noise = np.random.RandomState(0).rand(2, 120, 130, 3).astype(np.float32)
        probe["tiling"] = sketch(Restorer(Bicubic(2), tile=50)(to_tensor(noise[0])), tolerance=NETWORK_ROUNDING)
        truth, near = to_uint8(noise[0]), to_uint8(noise[0] + (noise[1] - 0.5) / 4)
        measured = [settings.measure(truth, near, grey) for grey in (False, True)]
        for metric in measured[0]:
            probe[f"metric {metric}"] = sketch([each[metric] for each in measured], tolerance=METRIC_ROUNDING)
        for known_as, scorer in self.scorers.items():
            probe[f"metric {known_as}"] = sketch([scorer.probed()], tolerance=NETWORK_ROUNDING)
        probe["metrics"] = sketch([len(measured[0])], tolerance=0)  # so that a new one is noticed
        gain = paired_gain(noise[0, 0, :20, 0].tolist(), [0] * 20)
        probe["summary"] = sketch([gain.mean], gain.interval, tolerance=METRIC_ROUNDING)
        probe["crops"] = sketch(hardest_crop(truth[::-1], truth // 2, truth), tolerance=METRIC_ROUNDING)
        for first, *_ in list(self.plan.pictures.values())[:1]:
            probe["reading"] = sketch(self.dataset.example(first, PROBED_SIDE)[0], tolerance=NETWORK_ROUNDING)
            for key, steps in self.plan.chains.items():
                always = tuple(step.model_copy(update={"probability": 1}) for step in steps)
                probe[key] = sketch(*self.dataset.example(first, PROBED_SIDE, always), tolerance=NETWORK_ROUNDING)
        return probe

    def run(self, folder: Path) -> Scores:
        """Fill `folder` as `jdsr.evaluation.scores` describes."""
        plan = self.plan
        self.dataset.verify([picture for pictures in plan.pictures.values() for picture in pictures])
        with torch_owns_the_cores():
            probe = self.take_probe()
            memos = {name: self._recall(name, probe) for name in self.contenders}
            sets = {name: self._score_set(name, memos, folder) for name in plan.sets}
        scores = Scores(
            demonstration=plan.demonstration,
            weights_sha256=plan.trained[MODEL].sha256,
            task=self.dataset.task,
            settings=self.settings,
            timing=TIMING,
            costs={
                name: memo.cost.model_copy(
                    update={"kind": OWN_KINDS.get(name, memo.cost.kind), "steps": self.contenders[name].steps}
                )
                for name, memo in memos.items()
            },
            sets=sets,
            notes=self.notes,
            origins=self.origins,
            inputs=plan.inputs,
            proof=Proof(code=plan.code, probe=probe),
            further_metrics={
                each.label: "lower" if each.lower_is_better else "higher" for each in self.scorers.values()
            },
            chosen_by=plan.chosen_by,
        )
        write_scores(folder, scores)
        for stale in set((folder / CROPS).glob("*.png")) - {folder / file for file in crop_files(scores)}:
            stale.unlink()
        return scores

    def _memo_path(self, name: str) -> Path:
        """Weights are known by their content, so one experiment's `model` serves as another's `start`."""
        contender, trained, task = self.contenders[name], self.plan.trained, self.dataset.task
        steps = [trained[step].fingerprint if step in trained else step for step in contender.steps]
        key = [steps, contender.ensemble, task.scale, task.cfa, self.settings.protocol, self.settings.shave]
        return in_workspace(SCORED) / f"{hash_value(key)}.json"

    def _recall(self, name: str, probe: Probe) -> Memo:
        own = {part: each for part, each in probe.items() if part.startswith(("tiling", "metric"))}
        proof, pictures = Proof(code=self.plan.code, probe=own | {"method": probe[f"method {name}"]}), {}
        with suppress(OSError, ValueError):  # a memo that is missing or damaged is made again
            memo = Memo.model_validate_json(self._memo_path(name).read_bytes())
            if not differing_parts(memo.proof.probe, proof.probe):
                # The memo may hold metrics that this experiment lacks, and must keep their proof with them.
                proof = Proof(code=proof.code, probe=proof.probe | memo.proof.probe)
                if memo.proof.code == proof.code:
                    return memo.model_copy(update={"proof": proof})
                pictures = memo.pictures  # other code gives the same scores, but perhaps at another speed
        cost, seconds = self.contenders[name].cost(), self.contenders[name].seconds_per_pixel()
        return Memo(proof=proof, cost=cost, seconds_per_pixel=seconds, pictures=pictures)

    def _score_set(self, set_name: str, memos: dict[str, Memo], folder: Path) -> SetScores:
        scored, chooser = self.plan.sets[set_name], ExampleChooser()
        methods = {name: MethodScores(metrics={}, seconds=[]) for name in self.contenders}
        signatures, flattered = [], []
        for picture in tqdm(scored.pictures, desc=set_name, unit="picture", disable=None, leave=False):
            chooser.offer(self._score_picture(picture, scored.steps, memos, methods))
            signatures.append(signature(self.dataset.truth(picture), picture.grey))
            if self.settings.is_flattered(self.dataset.truth(picture), picture.grey):
                flattered.append(picture.id)
        for name, memo in memos.items():
            weights = tuple(self.origins[step].sha256 for step in self.contenders[name].steps if step in self.origins)
            write_bytes(self._memo_path(name), memo.model_copy(update={"weights": weights}).model_dump_json().encode())
        rivals = {name: method for name, method in methods.items() if name not in OWN_KINDS}
        return SetScores(
            fingerprint=scored.fingerprint(),
            benchmark=None if scored.degradation else recognise(signatures),  # no paper's figures are of those inputs
            pictures=[picture.id for picture in scored.pictures],
            methods=methods,
            gains={name: paired_gain(methods[MODEL].psnr, rival.psnr) for name, rival in rivals.items()},
            examples=chooser.save(folder, self.settings),
            notes=flattered_notes(flattered),
            degradation=scored.degradation,
        )

    def _score_picture(
        self,
        picture: StoredPicture,
        steps: Degradations | None,
        memos: dict[str, Memo],
        methods: dict[str, MethodScores],
    ) -> Candidate:
        """Add the picture's scores to `methods`. Only a method whose memo lacks them is run."""
        observed, truth = _example(self.dataset, self.settings, picture, steps)
        is_drawn = steps or self.dataset.task.degradations  # which may change the target too
        target = pixel_digest(truth) if is_drawn else picture.digest
        key = hash_value([target, picture.grey, truth.shape, pixel_digest(observed)])
        outputs: dict[str, np.ndarray] = {}
        demosaiced: dict[Network, Tensor] = {}
        columns = {each: each for each in LOWER_IS_BETTER} | {each: one.label for each, one in self.scorers.items()}
        for name, memo in memos.items():
            known = memo.pictures.setdefault(key, {})
            if lacking := columns.keys() - known.keys():
                outputs[name] = self.contenders[name](observed, truth.dtype.type, demosaiced)
                if lacking & LOWER_IS_BETTER.keys():
                    known |= self.settings.measure(truth, outputs[name], picture.grey)
                for each in lacking & self.scorers.keys():
                    known[each] = self.settings.measure_by(self.scorers[each], truth, outputs[name])
            methods[name].seconds.append(memo.seconds_per_pixel * observed[..., 0].size)
            for each, column in columns.items():
                methods[name].metrics.setdefault(column, []).append(known[each])
        psnr = {name: method.psnr[-1] for name, method in methods.items()}
        rival = max((name for name in psnr if name not in OWN_KINDS), key=psnr.__getitem__)
        kept, dtype = {name: outputs.get(name) for name in (rival, MODEL)}, truth.dtype.type

        def shown() -> tuple[np.ndarray, ...]:
            return *(self.contenders[name](observed, dtype) if it is None else it for name, it in kept.items()), truth

        return Candidate(picture.id, rival, psnr[MODEL], psnr[MODEL] - psnr[rival], picture.grey, shown)


def _origin(trained: Trained, network: Network) -> Origin:
    path = trained.path
    described = {"file": path.name} if trained.is_onnx else read_description(path).network.model_dump()
    return Origin(sha256=trained.sha256, network=described, task=network.task)


def _example(
    dataset: Dataset, settings: EvaluateSettings, picture: StoredPicture, steps: Degradations | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """An observation, and its target in the bits that the dataset keeps of it."""
    observed, truth = dataset.exact_example(picture, settings.crop, steps)
    settings.check_size(f"{picture.source}/{picture.id}", truth)
    return observed, at_depth(truth, dataset.truth(picture).dtype.type)


def score_validation(
    networks: dict[str, Network],
    others: dict[str, Network],
    dataset: Dataset,
    settings: EvaluateSettings,
    metric: str = PSNR,
) -> tuple[dict[str, float], bool]:
    """The mean on the validation split of each plain network and of every baseline, `others` included; and whether
    lower is better.

    A promotion is decided on these, so they never see a test picture.
    """
    pictures = dataset.split("valid")
    if not pictures:
        raise JdsrError(f"{dataset.folder}: no validation pictures; add some to its sources")
    for name, network in networks.items():
        if not solves(network.task, dataset.task):
            raise JdsrError(
                f"{name} does {network.task.describe()}, but {dataset.folder} holds {dataset.task.describe()}; "
                "give a model for another task another name"
            )
    dataset.verify(pictures)

    scorer = next((each.scorer("choose_by") for each in settings.metrics if each.column == metric), None)

    def measure(truth: np.ndarray, output: np.ndarray, grey: bool) -> float:
        if scorer:
            return settings.measure_by(scorer, truth, output)
        return settings.psnr(truth, output, grey) if metric == PSNR else settings.measure(truth, output, grey)[metric]

    def mean(contender: Contender) -> float:
        values = []
        for picture in pictures:
            observed, truth = _example(dataset, settings, picture)
            values.append(measure(truth, contender(observed, truth.dtype.type), picture.grey))
        return fmean(values)

    contenders = {name: Contender(network) for name, network in networks.items()}
    contenders |= baselines(dataset.task, settings.demosaicers, others)
    means = {name: mean(contender) for name, contender in contenders.items()}
    return means, scorer.lower_is_better if scorer else LOWER_IS_BETTER[metric]
