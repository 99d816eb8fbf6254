"""The long drill: `dvc repro` on two Ray nodes with an S3 server, losing a worker, the driver and a node."""

import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from jdsr.cluster.session import ClusterSettings, ray_session
from jdsr.errors import JdsrError
from jdsr.training import storage
from jdsr.training.on_ray import check_storage
from tests.training.drills import (
    STAGE,
    TOOLS,
    Watch,
    alive,
    family,
    free_port,
    kill,
    listens,
    running,
    torchrun,
    wait_for,
)
from tests.training.project import configure, distance, history, result

REPRO = ["dvc", "repro", "train@tiny"]
STEPS = {"steps": 40, "validate_every": 40}


@pytest.fixture
def bucket(monkeypatch):
    port = free_port()
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    place = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*"}
    for name, value in (keys | place).items():
        monkeypatch.setenv(name, value)
    with running(["sh", "-c", f'exec "$0" -m moto.server -H 127.0.0.1 -p {port} 2>/dev/null', sys.executable]):
        wait_for(lambda: listens(port))
        requests.put(f"http://127.0.0.1:{port}/runs", timeout=60).raise_for_status()
        storage._s3.cache_clear()
        yield "s3://runs/drill"


@pytest.fixture
def nodes(bucket, monkeypatch):
    """A head and a second node of one core each, started by hand, each with a temporary folder of its own."""
    port = free_port()
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        # No cloud metadata request, and no usage report: the second is sent even when statistics are off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        quiet = {"HOME": str(home), "RAY_USAGE_STATS_REPORT_URL": "nowhere"}
        start = [
            TOOLS / "ray",
            "start",
            "--block",
            "--num-cpus=1",
            "--disable-usage-stats",
            "--node-ip-address=127.0.0.1",
        ]
        start += ["--object-store-memory=200000000"]
        roles = {
            "head": ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"],
            "second": [f"--address=127.0.0.1:{port}"],
        }
        started = {}
        for name, role in roles.items():
            (home / name).mkdir()
            node = started[name] = stack.enter_context(
                running(start + role, home / name, TMPDIR=str(home / name), **quiet)
            )
            wait_for(lambda node=node: any("Agent" in " ".join(p.cmdline()[:1]) for p in alive(family(node))))
        yield f"127.0.0.1:{port}", started["second"], home


def test_a_bucket_serves_as_storage(bucket):
    shelf = storage.open_storage(f"{bucket}/shelf")
    assert shelf.names() == []
    shelf.write("a/é.gz", b"one")
    shelf.write("b", b"two")
    assert (shelf.names(), shelf.read("a/é.gz")) == (["a/é.gz", "b"], b"one")
    shelf.delete("b")
    with pytest.raises(OSError):
        shelf.read("b")


@pytest.mark.cluster
def test_two_nodes_survive_a_lost_worker_driver_and_node(nodes, bucket, tmp_path):
    address, second, home = nodes

    def on_cluster(**runtime):
        configure({"signs": str(tmp_path)}, STEPS, {"workers": 2} | runtime, {"address": address})

    on_cluster()
    torchrun(2)
    undisturbed, curves = result(), history("step", "loss", "learning_rate")
    shutil.rmtree("results")

    for runtime, message in [
        ({"workers": 3, "storage": bucket}, "3 are asked for, but the nodes have free CPUs for 2"),
        ({"storage": "s3://no-such-bucket"}, "runtime.train.storage: cannot use"),
    ]:
        on_cluster(**runtime)
        ended = subprocess.run(STAGE, capture_output=True, text=True, timeout=120)
        assert ended.returncode == 1 and message in ended.stderr

    with ray_session(ClusterSettings(address=address)):
        # Each process has its own folder of this name, as each machine has its own disk.
        with pytest.raises(JdsrError, match=r"on node .*: runtime\.train\.storage: cannot use"):
            check_storage("/proc/self/cwd/unshared")
        check_storage(str(tmp_path / "mounted"))

    on_cluster(storage=f"{bucket}/same-count")
    watch = Watch(tmp_path, f"{bucket}/same-count")
    with running(REPRO) as driver:
        workers = watch.workers_after_some_steps(driver)
        assert len(workers) == 2 and len(set(workers) & set(family(second))) == 1
        assert all("runtime_resources" in (tmp_path / f"{worker.pid}.worker").read_text() for worker in workers)
        staged = {file: file.stat().st_mtime_ns for file in home.glob("*/jdsr-*/*/truth/*")}
        assert {file.relative_to(home).parts[0] for file in staged} == {"head", "second"}
        workers[0].kill()
        assert len(set(watch.workers_after_some_steps(driver)) - set(workers)) == 2
    assert watch.step() < STEPS["steps"]
    watch.hurry()
    with running(REPRO) as driver:
        assert driver.wait() == 0
    assert distance(result(), undisturbed) == 0
    assert history("step", "loss", "learning_rate") == curves
    assert staged == {file: file.stat().st_mtime_ns for file in staged}

    on_cluster(storage=f"{bucket}/lost-node")
    shutil.rmtree("results")
    watch = Watch(tmp_path, f"{bucket}/lost-node")
    with running(STAGE) as driver:
        assert len(watch.workers_after_some_steps(driver)) == 2
        kill(family(second))
        assert len(watch.workers_after_some_steps(driver)) == 1
        watch.hurry()
        assert driver.wait() == 0
    print(f"after losing a node, the weights differ by at most {distance(result(), undisturbed):.1e}")
    assert distance(result(), undisturbed) < 1e-4
    assert history("step", "learning_rate") == [(step, rate) for step, _, rate in curves]
