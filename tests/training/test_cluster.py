"""The long drills: training across machines that fail in one way after another, and under Slurm."""

import re
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

from jdsr.training.record import read_history
from tests.training import gated
from tests.training.drills import STAGE, alive, family, kill, wait_for
from tests.training.machines import ADDRESSES, Gate, Site
from tests.training.project import RESULT, configure, forget, train

pytestmark = pytest.mark.cluster

# With one sample a pass, one worker adds up the very numbers that two do, so a change of their count changes no bit.
RECIPE = {"batch": 2, "steps": 30, "validate_every": 30}
RUN = {"network": {"file": "gated.py", "gate": "/tmp/project/gate"}, "train": RECIPE}
RUNTIME = {"workers": 2, "micro_batch": 1}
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

SLURM_CONF = """
ClusterName=drill
SlurmctldHost=head
SlurmUser=root
AuthInfo=cred_expire=30
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=5
NodeName=head,second CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def outcome(project):
    rows = read_history(project / RESULT)
    curves = [(row["step"], row.get("learning_rate"), row.get("loss")) for row in rows]
    return (project / RESULT / "weights.safetensors").read_bytes(), curves


@pytest.fixture
def undisturbed(project):
    shutil.copy(gated.__file__, ".")
    train(**RUN, runtime=RUNTIME)
    expected = outcome(Path())
    forget()
    return expected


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


def test_machines_that_share_only_s3_outlast_every_failure(undisturbed):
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
        assert driver.wait(300) == 0
        assert re.findall(r"going on with (\d) of 2", driver.output()) == ["1", "2"]
        assert outcome(head.path("/tmp/project")) == undisturbed


@pytest.mark.skipif(not shutil.which("sbatch"), reason="needs Debian's slurmctld, slurmd, slurm-client and munge")
def test_the_slurm_script_goes_on_after_a_requeue(undisturbed):
    configure(**RUN, runtime=RUNTIME, cluster={"address": "auto"})
    Path("slurm.conf").write_text(SLURM_CONF)
    subprocess.run(["/usr/sbin/mungekey", "--keyfile=munge.key"], check=True)
    with Site(Path.cwd(), SLURM_CONF="/tmp/project/slurm.conf") as site:
        head, second = nodes = site.machine("head"), site.machine("second")
        gate = Gate(Path("gate"), head)
        for node in nodes:
            node.run("mkdir /run/munge /run/slurm /run/slurmd")
            node.run("munged --force --key-file=/tmp/project/munge.key --log-file=/run/log --seed-file=/run/seed")
            node.start("slurmd -D")
        head.start("slurmctld -D")
        wait_for(lambda: "idle" in head.run("sinfo --noheader"))
        job = head.run("sbatch --parsable --nodes=2 --cpus-per-task=1 jdsr/cluster/slurm.sh train@tiny").strip()
        site.callback(lambda: print(Path(f"slurm-{job}.out").read_text()))

        def state():
            return dict(re.findall(r"(\w+)=(\S+)", head.run(f"scontrol show job {job}")))

        def is_running():
            return state()["JobState"] not in ("COMPLETED", "FAILED", "CANCELLED")

        assert gate.advance(5, is_running).world == "2"
        assert Path("gate/second.passes").exists()
        head.run(f"scancel --batch --signal=USR1 {job}")  # as Slurm does before the time limit
        wait_for(lambda: state()["JobState"] == "PENDING")
        head.run(f"scontrol update JobId={job} StartTime=now")
        gate.open()
        wait_for(lambda: not is_running())

        assert [state()[name] for name in ("JobState", "Restarts")] == ["COMPLETED", "1"]
        assert "resuming at step" in Path(f"slurm-{job}.out").read_text()
        assert outcome(Path()) == undisturbed
        for node in (head, second):
            wait_for(lambda node=node: not re.search("ray|gcs", node.run("ps -eo comm")))
