"""Machines made of Linux namespaces, on a switch that leads nowhere else. Also the run that they are given."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from jdsr.training.record import read_history
from tests.helpers import ROOT
from tests.training import gated
from tests.training.drills import TOOLS, wait_for
from tests.training.project import RESULT, forget, train

# With one sample a pass, one worker adds up the very numbers that two do, so a change of their count changes no bit.
RECIPE = {"batch": 2, "steps": 30, "validate_every": 30}
RUN = {"network": {"file": "gated.py", "gate": "/tmp/project/gate"}, "train": RECIPE}
RUNTIME = {"workers": 2, "micro_batch": 1}
ADDRESSES = {"switch": "10.0.0.1", "head": "10.0.0.2", "second": "10.0.0.3", "late": "10.0.0.4"}
# Python and its libraries are common to all, and read-only. Our source is hidden, so that it has to travel.
BOOT = """
set -e
if [ -n "$SHARED" ]; then exec 3<"$SHARED"; fi
for folder in /tmp /var/tmp /run /dev/shm "$SOURCE"; do mount -t tmpfs none "$folder"; done
mkdir /tmp/home /tmp/project
if [ -n "$SHARED" ]; then mount --no-canonicalize --bind /proc/$$/fd/3 /tmp/project; fi
echo "$HOSTS" >/run/hosts && mount --bind /run/hosts /etc/hosts
mount --bind /dev/null /etc/resolv.conf
mount -o remount,bind,ro /
hostname "$NAME"
ip link set lo up
echo booted
cat
true
"""


class Machine:
    def __init__(self, name, hosts, shared, environment):
        self.name, self.address, self.started = name, ADDRESSES[name], []
        usual = {"PATH": f"{TOOLS}:{os.environ['PATH']}:/usr/sbin", "HOME": "/tmp/home", "LANG": "C.UTF-8"}
        self.environment = usual | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"} | environment
        settings = {"NAME": name, "HOSTS": hosts, "SHARED": str(shared or ""), "SOURCE": str(ROOT / "jdsr")}
        # When its input closes, as it does if the tests are killed, the kernel ends all that runs on the machine.
        unshare = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc"]
        self.power = psutil.Popen(
            [*unshare, "bash", "-c", BOOT], env=usual | settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.power.stdout.readline() == b"booted\n"
        self.pid = self.power.children()[0].pid

    def path(self, path):
        """The way to one of its files from outside."""
        return Path(f"/proc/{self.pid}/root{path}")

    def start(self, command, **environment):
        words = shlex.split(command) if isinstance(command, str) else command
        enter = ["nsenter", "--all", f"--target={self.pid}", "env", "--chdir=/tmp/project"]
        log = self.path(f"/tmp/{len(self.started)}.log")
        with log.open("w") as output:
            process = psutil.Popen(
                [*enter, *words], env=self.environment | environment, stdout=output, stderr=subprocess.STDOUT
            )
        process.output = lambda: log.read_text(errors="replace")
        self.started.append((words, process))
        return process

    def run(self, command):
        process = self.start(command)
        assert process.wait() == 0, process.output()
        self.started.pop()
        return process.output()

    def switch_off(self):
        for words, process in self.started:
            print(f"--- {self.name}: {shlex.join(words)[:200]}\n{process.output()[-8000:]}")
        self.power.stdin.close()
        for _, process in self.started:
            process.wait()
        self.power.wait()
        self.power.stdout.close()


class Site(ExitStack):
    """With a `shared` folder, which all mount as /tmp/project, they also know each other's names."""

    def __init__(self, shared=None, **environment):
        super().__init__()
        if os.geteuid() or not shutil.which("tc") or subprocess.call(["unshare", "--net", "--mount", "true"]):
            pytest.skip("making machines needs root on Linux, and iproute2")
        assert not Path(sys.prefix).is_relative_to("/tmp"), "each machine hides /tmp, so install elsewhere"
        self.shared, self.environment = shared, environment
        self.switch = self._boot("switch")
        self.switch.run("ip link add name switch up type bridge")
        self.switch.run(f"ip address add {self.switch.address}/24 dev switch")

    def machine(self, name):
        machine = self._boot(name)
        cable = f"ip link add name {name} netns {self.switch.pid} type veth peer name eth0 netns {machine.pid}"
        subprocess.run(cable.split(), check=True)
        machine.run(f"ip address add {machine.address}/24 dev eth0")
        machine.run("ip link set dev eth0 up")
        self.heal(machine)
        return machine

    def cut_off(self, machine):
        """Its packets vanish, and neither end is told."""
        self.switch.run(f"ip link set dev {machine.name} nomaster")

    def heal(self, machine):
        self.switch.run(f"ip link set dev {machine.name} master switch up")

    def slow_down(self, machine, rate):
        self.switch.run(f"tc qdisc add dev {machine.name} root tbf rate {rate} burst 32k latency 50ms")

    def _boot(self, name):
        known = ADDRESSES if self.shared else {name: "127.0.1.1"}  # as Debian has a machine's own name
        hosts = "\n".join(["127.0.0.1 localhost", *(f"{address} {host}" for host, address in known.items())])
        machine = Machine(name, hosts, self.shared, self.environment)
        self.callback(machine.switch_off)
        return machine


class Pass(NamedTuple):
    pid: str
    world: str
    source: str


class Gate:
    """Holds one machine's worker of the gated network, and so the whole run, between the steps that it is let take."""

    def __init__(self, folder, machine):
        folder.mkdir(exist_ok=True)
        self.signed, self.limit = folder / f"{machine.name}.passes", folder / f"{machine.name}.limit"
        self.signed.touch()
        self.allow(0)

    def passes(self):
        return [Pass(*line.split(" ", 2)) for line in self.signed.read_text().split("\n")[:-1]]

    def allow(self, passes):
        self.limit.with_suffix(".new").write_text(str(len(self.passes()) + passes - 1))
        self.limit.with_suffix(".new").replace(self.limit)

    def next_pass(self, seen, is_running):
        """Wait until more than `seen` passes have begun, and give the last."""
        wait_for(lambda: len(self.passes()) > seen or not is_running())
        assert is_running(), "the run ended early"
        return self.passes()[-1]

    def advance(self, passes, is_running):
        seen = len(self.passes())
        self.allow(passes)
        return self.next_pass(seen + passes - 1, is_running)

    def open(self):
        self.allow(10**6)


def outcome(project):
    rows = read_history(project / RESULT)
    curves = [(row["step"], row.get("learning_rate"), row.get("loss")) for row in rows]
    return (project / RESULT / "weights.safetensors").read_bytes(), curves


def train_undisturbed():
    shutil.copy(gated.__file__, ".")
    train(**RUN, runtime=RUNTIME)
    expected = outcome(Path())
    forget()
    return expected
