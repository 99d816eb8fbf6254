"""The Slurm script on a real Slurm, whose daemons run on two machines with one shared folder."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.training.drills import wait_for
from tests.training.machines import RUN, RUNTIME, Gate, Site, outcome, train_undisturbed
from tests.training.project import configure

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


@pytest.mark.cluster
@pytest.mark.timeout(3000)
@pytest.mark.skipif(not shutil.which("sbatch"), reason="needs Debian's slurmctld, slurmd, slurm-client and munge")
def test_the_slurm_script_goes_on_after_a_requeue():
    undisturbed = train_undisturbed()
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
