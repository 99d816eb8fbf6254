"""Pinning the weights that an experiment fine-tunes, so that DVC sees an edited file or a moved alias."""

from jdsr.base.atomic import write_bytes
from jdsr.base.layout import start_weights
from jdsr.errors import JdsrError
from jdsr.settings import Params


def pin_start(params: Params, experiment: str) -> None:
    where = f"active.experiments.{experiment}.train"
    model, pinned = params.get(dict, where).get("start_from"), start_weights(experiment)
    write_bytes(pinned.with_name("from.txt"), f"{model or 'random weights'}\n".encode())
    if model:
        # Here alone, because it imports torch and this runs on every `dvc repro`.
        from jdsr.models.weights import read_description
        from jdsr.project.resolve import weights_path

        try:
            source = weights_path(str(model))
            read_description(source)
            write_bytes(pinned, source.read_bytes())
        except JdsrError as error:
            raise JdsrError(f"{where}.start_from: {error}") from None
