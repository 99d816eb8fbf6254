"""Storage on S3, against moto's server behind a front that fails on request."""

import threading

import pytest
import requests
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from jdsr.training import storage


@pytest.fixture
def faults(monkeypatch):
    """By method, the statuses of the coming requests: failures, but for 200."""
    coming, moto = {}, DomainDispatcherApplication(create_backend_app)

    def front(request, respond):
        statuses = coming.get(request["REQUEST_METHOD"])
        if not statuses or (status := statuses.pop(0)) == 200:
            return moto(request, respond)
        respond(f"{status} Fault", [("Content-Length", "0")])
        return []

    server = make_server("127.0.0.1", 0, front, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in (keys | {"AWS_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(storage, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(storage, "_has_answered", threading.Event())
    requests.put(f"{address}/runs", timeout=60).raise_for_status()
    storage._s3.cache_clear()
    yield coming
    server.shutdown()


def test_a_bucket_serves_as_storage(faults):
    shelf = storage.open_storage("s3://runs/shelf")
    assert shelf.names() == []
    shelf.write("a/é.gz", b"one")
    shelf.write("b", b"two")
    assert (shelf.names(), shelf.read("a/é.gz")) == (["a/é.gz", "b"], b"one")
    shelf.delete("b")
    with pytest.raises(FileNotFoundError):
        shelf.read("b")


@pytest.mark.parametrize(
    ("method", "statuses"),
    [("POST", [503] * 4), ("PUT", [500] * 4), ("POST", [200, *[502] * 4]), ("GET", [429] * 4), ("DELETE", [504] * 4)],
)
def test_an_outage_in_any_part_of_a_checkpoint_is_waited_out(faults, capsys, tmp_path, method, statuses):
    checkpoints = storage.Checkpoints(storage.open_storage(f"s3://runs/{tmp_path.name}"))
    kept = [checkpoints.save(step, {"step": step}) for step in (1, 2)][1:]
    faults[method] = list(statuses)
    kept.append(checkpoints.save(3, {"step": 3}))
    assert not faults[method] and capsys.readouterr().err.count("S3 is out of reach") == 1
    assert checkpoints.storage.names() == kept and checkpoints.load_newest()["step"] == 3


def test_no_wait_for_a_store_that_never_answered_for_a_refusal_or_for_ever(faults, monkeypatch, capsys):
    shelf = storage.open_storage("s3://runs/other")
    faults["GET"] = [503] * 99
    with pytest.raises(OSError, match="HTTP status 503"):
        shelf.names()
    storage.expect_answers()
    faults["GET"] = [403] * 99
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        shelf.names()
    assert "out of reach" not in capsys.readouterr().err
    monkeypatch.setattr(storage, "OUTAGE_SECONDS", 0)
    faults["GET"] = [503] * 99
    with pytest.raises(OSError, match="S3 has been out of reach for"):
        shelf.names()
