import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jdsr.tracking import live
from jdsr.tracking.live import live_run
from jdsr.tracking.store import TrackingRuntime
from jdsr.training.record import Progress
from tests.tracking.project import GOOD, NAME, add_version, free_port, mlflow_client, registered

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(live, "WRITE_SECONDS", 0.02)
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(live, "CLOSE_SECONDS", 120)


def training(uri=None):
    return live_run(TrackingRuntime(uri=uri), NAME, "key", {"recipe": {"amount": GOOD}})


def runs():
    client = mlflow_client()
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def steps():
    return [point.step for run in runs() for point in mlflow_client().get_metric_history(run.info.run_id, "loss")]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_one_run_holds_each_point_once_across_a_resume_and_registering():
    with pytest.raises(KeyboardInterrupt), training() as listener:
        listener(Progress({"step": 2, "loss": 0.25}, np.zeros((8, 288, 3), np.uint8)))
        wait_until(lambda: steps() == [2])
        raise KeyboardInterrupt
    assert [run.info.status for run in runs()] == ["KILLED"]
    with training() as listener:
        for step, loss in ((2, 0.25), (3, 0.2), (3, 0.2), (4, float("nan"))):
            listener(Progress({"step": step, "loss": loss}))
    add_version(GOOD, key="key")
    (run,) = runs()
    assert (run.info.run_id, run.info.status) == (registered().version(1).run_id, "FINISHED")
    assert sorted(steps()) == [1, 2, 3]
    (sample,) = Path("mlflow").rglob("*.png")
    band, crops = np.split(np.asarray(Image.open(sample)), [live.LABEL_HEIGHT])
    assert sample.name == "00000002.png" and crops.shape == (8, 288, 3) and not crops.any()
    assert len({label.tobytes() for label in np.hsplit(band, 3) if label.min() < 128}) == 3


def test_points_wait_out_a_failing_store(monkeypatch, capsys):
    attempts = []

    def fail(*arguments, **options):
        attempts.append(arguments)
        raise ConnectionError("gone")

    with training() as listener:
        listener(Progress({"step": 1, "loss": 1}))
        wait_until(lambda: steps() == [1])
        with monkeypatch.context() as outage:
            outage.setattr(type(mlflow_client()), "log_batch", fail)
            listener(Progress({"step": 2, "loss": 1}))
            wait_until(lambda: len(attempts) > 2)
        listener(Progress({"step": 3, "loss": 1}))
    assert sorted(steps()) == [1, 2, 3]
    assert capsys.readouterr().err.count("warning") == 1


def test_a_server_that_is_down_costs_one_warning(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@{address}")
    with training() as listener:
        listener(Progress({"step": 1, "loss": 1}))
    said, warned = capsys.readouterr()
    assert warned.count("training goes on") == 1 and "hunter2" not in said + warned
    assert said.count(f"sample crops of your validation pictures, go to MLflow at http://{address}") == 1


def test_a_server_that_never_answers_does_not_stall_training(monkeypatch):
    monkeypatch.setattr(live, "CLOSE_SECONDS", 0.2)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        with training(f"http://127.0.0.1:{silent.getsockname()[1]}") as listener:
            connection, _ = silent.accept()
            start = time.monotonic()
            for step in range(1000):
                listener(Progress({"step": step, "loss": 1}))
        assert time.monotonic() - start < 10  # a request may take 120
        connection.close()


def test_training_needs_no_mlflow(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mlflow.entities", None)
    with training() as listener:
        listener(Progress({"step": 1, "loss": 1}))
    assert "not installed" in capsys.readouterr().err
