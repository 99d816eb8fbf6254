"""An experiment's `register` section."""

from jdsr.settings import Settings


class RegisterSettings(Settings):
    promote: bool = False  # try `jdsr promote` once on each new version; a refusal does not fail the pipeline
