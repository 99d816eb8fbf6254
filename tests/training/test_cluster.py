"""The long drill: one training across machines that share nothing but S3, and fail in one way after another."""

import re
import secrets
import shutil
from pathlib import Path

import pytest

from tests.training.drills import STAGE, alive, family, kill, wait_for
from tests.training.machines import ADDRESSES, RUN, RUNTIME, Gate, Site, outcome, train_undisturbed
from tests.training.project import configure

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(3000)]

HEAD, S3 = f"{ADDRESSES['head']}:6379", "10.0.0.9"
ON_S3 = {
    "AWS_ENDPOINT_URL": f"http://{S3}:9000",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# A silent node is given up after 20 s, where Ray would take a minute.
IMPATIENT = {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "3000"}

# One process, which has imported Ray, starts a private one, and then joins the cluster with another token.
SESSIONS = f"""
import pytest, ray
from jdsr.cluster.session import ClusterSettings, ray_session
from jdsr.cluster.tasks import free_room
from jdsr.errors import JdsrError
from jdsr.training.on_ray import check_storage

with ray_session(ClusterSettings(), 1):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
with ray_session(ClusterSettings(address="{HEAD}")):
    assert free_room() == [(1, 0), (1, 0)]
    with pytest.raises(JdsrError, match="^runtime.train.storage: cannot use s3://no-such-bucket"):
        check_storage("s3://no-such-bucket")
    with pytest.raises(JdsrError, match="^on node {ADDRESSES["second"]}: runtime.train.storage: cannot use"):
        check_storage("/tmp/project/unshared")
"""


def start_ray(machine, role):
    # No cloud metadata request, and no usage report: the second is sent even when statistics are off.
    machine.path("/tmp/home/ray_bootstrap_config.yaml").write_text("{}")
    options = f"--block --disable-usage-stats --num-cpus=1 --object-store-memory=100000000 {role}"
    node = machine.start(f"ray start --node-ip-address={machine.address} {options}", RAY_USAGE_STATS_REPORT_URL="no")
    wait_for(lambda: "Ray runtime started" in node.output() or not alive([node]))
    assert alive([node])
    return node


def workers(node):
    return [process for process in alive(family(node)) if process.name().startswith("ray::RayTrain")]


def is_in_a_group(worker):
    return any("gloo" in name.read_text() for name in Path(f"/proc/{worker.pid}/task").glob("*/comm"))


def staged(machine):
    return {file.name: file.stat().st_mtime_ns for file in machine.path("/tmp").glob("jdsr-*/*/truth/[!.]*")}


def test_machines_that_share_only_s3_outlast_every_failure():
    undisturbed = train_undisturbed()
    configure(**RUN, runtime=RUNTIME | {"storage": "s3://runs/drill"}, cluster={"address": HEAD})
    with Site(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), **ON_S3, **IMPATIENT) as site:
        head, second, late = map(site.machine, ("head", "second", "late"))
        shutil.copytree(".", head.path("/tmp/project"), dirs_exist_ok=True)
        gate = Gate(head.path("/tmp/project/gate"), head)
        for machine in (second, late):
            Gate(machine.path("/tmp/project/gate"), machine).open()
        site.switch.run(f"ip address add {S3}/24 dev switch")
        s3 = site.switch.start(f"moto_server -H {S3} -p 9000")
        first_node = start_ray(head, "--head --include-dashboard=false")
        second_node = start_ray(second, f"--address={HEAD}")
        wait_for(lambda: "Running on" in s3.output())
        head.run(["python", "-c", f"import requests; requests.put('http://{S3}:9000/runs').raise_for_status()"])
        head.run(["python", "-c", SESSIONS])

        def is_running():
            return alive([driver])

        driver = head.start(STAGE)
        began = gate.advance(3, is_running)
        assert began.world == "2" and "runtime_resources" in began.source
        assert len(workers(second_node)) == 1
        copied = staged(second)
        assert copied and copied.keys() == staged(head).keys()

        # S3 is gone for a checkpoint. Then the nodes lose each other for a moment. Neither costs a restart.
        site.switch.run(f"ip address delete {S3}/24 dev switch")
        gate.allow(1)
        wait_for(lambda: "S3 is out of reach" in driver.output())
        site.switch.run(f"ip address add {S3}/24 dev switch")
        gate.advance(2, is_running)
        site.cut_off(second)
        gate.allow(1)
        wait_for(lambda: re.search(r"backoff:[3-9]", head.run(f"ss -ti dst {second.address}")))
        site.heal(second)
        assert gate.advance(2, is_running) == began

        # The driver is killed, and started again.
        old_workers = workers(first_node) + workers(second_node)
        kill(family(driver))
        wait_for(lambda: not alive(old_workers))
        driver = head.start(STAGE)
        resumed = gate.advance(2, is_running)
        assert resumed.world == "2" and "resuming at step" in driver.output()
        assert staged(second) == copied

        # A partition outlasts Ray's patience. The run goes on alone, and what was cut off ends when it heals.
        cut_off = workers(second_node)
        site.cut_off(second)
        gate.advance(1, is_running)
        assert gate.advance(4, is_running).world == "1"
        site.heal(second)
        wait_for(lambda: not alive(cut_off))

        # An empty node joins over a slow line. Until it has the data, no group with a time limit waits for it.
        site.slow_down(late, "8mbit")
        start_ray(late, f"--address={HEAD}")
        wait_for(lambda: staged(late))
        assert not any(map(is_in_a_group, workers(first_node))) and len(staged(late)) < len(copied)
        assert gate.advance(2, is_running).world == "2"
        assert any(map(is_in_a_group, workers(first_node)))

        gate.open()
        assert driver.wait() == 0
        assert re.findall(r"going on with (\d) of 2", driver.output()) == ["1", "2"]
        assert outcome(head.path("/tmp/project")) == undisturbed
