"""Where a registered version came from and how it scored, as that version's tags."""

from collections.abc import Mapping

from jdsr.errors import JdsrError
from jdsr.settings import Settings, parse
from jdsr.tracking.runs import FORMAT, FORMAT_TAG

PREFIX = "jdsr."


class Lineage(Settings):
    weights: str  # SHA-256 of the file
    key: str  # of the training: its settings, data and code
    demonstration: bool
    profile: str
    git_commit: str = "none"  # when the version was registered
    git_dirty: bool | None = None
    dataset: str
    task: str
    train_data: str  # fingerprints of the pixels that it was trained on and chosen by
    valid_data: str
    validation: str  # a fingerprint of all that the next two depend on, but for the weights
    valid_psnr: float
    classical_psnr: float

    def tags(self) -> dict[str, str]:
        values = self.model_dump(exclude_none=True)
        texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()}
        return {FORMAT_TAG: str(FORMAT)} | {PREFIX + name: text for name, text in texts.items()}


def read_lineage(tags: Mapping[str, str], where: str) -> Lineage | None:
    """None for a version that jdsr did not register."""
    if FORMAT_TAG not in tags:
        return None
    if tags[FORMAT_TAG] != str(FORMAT):
        raise JdsrError(f"{where}: tag format {tags[FORMAT_TAG]}, but this jdsr reads format {FORMAT}; upgrade jdsr")
    values = {name: tags[PREFIX + name] for name in Lineage.model_fields if PREFIX + name in tags}
    return parse(Lineage, values, f"{where}: tag jdsr")
