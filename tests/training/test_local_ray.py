"""The short drill: real local Ray Train runs, disturbed, against torchrun."""

import ipaddress
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jdsr.cluster.session import ClusterSettings
from jdsr.errors import JdsrError
from jdsr.settings import Params
from jdsr.tracking.store import TrackingRuntime, open_store
from jdsr.training.on_ray import train_on_ray
from jdsr.training.worker import TrainRuntime
from tests.training.drills import STAGE, Watch, alive, family, free_port, kill, running, torchrun, wait_for
from tests.training.project import configure, distance, forget, history, job, result, train

CURVES = ("step", "loss", "learning_rate", "validation_psnr")


def addresses(processes):
    """Every address at which these processes listen, or to which they are connected."""
    connections = [connection for process in alive(processes) for connection in process.net_connections("inet")]
    found = [ipaddress.ip_address(end.ip) for c in connections for end in (c.laddr, c.raddr) if end]
    assert sum(connection.status == psutil.CONN_LISTEN for connection in connections) > 5
    return {getattr(address, "ipv4_mapped", None) or address for address in found}


def test_a_killed_worker_and_a_killed_driver_change_nothing(tmp_path):
    configure(network={"signs": str(tmp_path)}, runtime={"workers": 2})
    torchrun(2)
    undisturbed, curves = result(), history(*CURVES)
    forget()
    watch = Watch(tmp_path, ".jdsr/runs")

    with running(STAGE) as driver:
        workers = watch.workers_after_some_steps(driver)
        assert len(workers) == 2
        assert sys.platform != "linux" or all("forks.py" in " ".join(worker.parent().cmdline()) for worker in workers)
        assert all(address.is_loopback for address in addresses(family(driver)))
        (head,) = [process for process in alive(family(driver)) if "dashboard.py" in " ".join(process.cmdline())]
        assert Path(head.environ()["HOME"], "ray_bootstrap_config.yaml").is_file(), "or it asks for cloud metadata"
        workers[0].kill()
        assert not set(watch.workers_after_some_steps(driver)) & set(workers)
        started = family(driver)
        driver.kill()
        try:
            wait_for(lambda: not alive(started), 20)
        finally:
            kill(started)
    assert watch.step() < 24

    with running(STAGE) as driver:
        watch.workers_after_some_steps(driver)
        started = family(driver)
        watch.hurry()
        assert driver.wait() == 0
        wait_for(lambda: not alive(started), 5)
    assert distance(result(), undisturbed) == 0
    assert history(*CURVES) == curves
    with open_store(TrackingRuntime()) as store:
        (run,) = store.client.search_runs([store.client.get_experiment_by_name("jdsr").experiment_id])
        assert sorted(point.step for point in store.client.get_metric_history(run.info.run_id, "loss")) == [
            *range(1, 25)
        ]


def test_three_uneven_ranks_agree_with_one_and_skip_a_nan_together():
    settings = {"network": {"nan_calls": [5]}}
    alone, losses = train(**settings), history("loss")
    forget()
    torchrun(3)
    assert distance(result(), alone) < 1e-4
    assert history("skipped_steps")[-1] == (1,)
    assert [loss for (loss,) in history("loss")] == pytest.approx([loss for (loss,) in losses], abs=1e-6)


@pytest.mark.cluster
def test_ctrl_c_stops_three_workers_which_then_resume_exactly(tmp_path):
    configure(network={"signs": str(tmp_path)}, train={"optimiser": "soap"}, runtime={"workers": 3})
    torchrun(3)
    undisturbed = result()
    forget()
    watch = Watch(tmp_path, ".jdsr/runs")
    with running(STAGE) as driver:
        watch.workers_after_some_steps(driver)
        started = family(driver)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(60) == 130
        wait_for(lambda: not alive(started), 5)
    watch.hurry()
    subprocess.run(STAGE, check=True)
    assert distance(result(), undisturbed) == 0


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("network", "message"),
    [({"nan_calls": list(range(3, 25))}, "not finite for 10 steps"), ({"crash": True}, "a bug in the network")],
)
def test_a_fault_that_restarts_cannot_mend_ends_the_run(network, message):
    configure(network=network, runtime={"workers": 2, "restarts": 1000})
    ended = subprocess.run(STAGE, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 1 and message in ended.stderr.rpartition("error: ")[2]


def test_a_finished_run_does_not_even_import_ray():
    train(train={"steps": 1})
    ended = subprocess.run([STAGE[0], "-X", "importtime", *STAGE[1:]], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "already trained" in ended.stdout and "jdsr.settings" in imported and "ray" not in imported


def test_an_unreachable_cluster_is_named():
    configure(cluster={"address": f"127.0.0.1:{free_port()}"})
    with pytest.raises(JdsrError, match=r"runtime\.cluster\.address: cannot join"):
        train_on_ray(job(), TrainRuntime(), Params().get(ClusterSettings, "runtime.cluster"), print)
