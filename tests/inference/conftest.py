import pytest

from jdsr.models.build import NetworkSettings, build_network
from jdsr.models.weights import save_weights
from jdsr.task import Task

COMPACT = "jdsr/models/compact.py"


@pytest.fixture(scope="session")
def classical(tmp_path_factory):
    """Weights files of untrained networks, which equal classical interpolation, for tests of all around them."""
    folder = tmp_path_factory.mktemp("classical")
    tasks = {"bayer": Task(scale=2, cfa="RGGB"), "xtrans": Task(scale=2, cfa="XTRANS"), "rgb": Task(scale=4)}
    paths = {name: folder / f"{name}.safetensors" for name in tasks}
    for name, task in tasks.items():
        save_weights(paths[name], build_network(NetworkSettings(file=COMPACT, width=4, blocks=0), task), COMPACT)
    return paths


@pytest.fixture
def jdsr_command(capsys):
    """Run the command in this process, giving its exit status and its messages."""
    from jdsr.cli.main import main

    def run(*arguments):
        try:
            return main([str(argument) for argument in arguments]), capsys.readouterr().err
        except SystemExit as stop:
            return 1, f"{stop.code}{capsys.readouterr().err}"

    return run
