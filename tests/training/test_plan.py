import pytest

from jdsr.errors import JdsrError
from jdsr.training.on_ray import Plan, make_plan
from jdsr.training.worker import TrainRuntime


@pytest.mark.parametrize(
    ("asked", "nodes", "plan"),
    [
        ({}, [(2, 0)], Plan(2, 1, False)),
        ({}, [(1, 0)], Plan(1, 1, False)),
        ({}, [(16, 0)] * 3, Plan(3, 16, False)),
        ({}, [(4, 0), (32, 4), (32, 4)], Plan(8, 8, True)),
        ({}, [(64, 8)] * 4, Plan(16, 8, True)),
        ({"device": "cpu"}, [(8, 2)], Plan(2, 4, False)),
        ({"workers": 2, "cpus_per_worker": 3}, [(32, 4)], Plan(2, 3, True)),
    ],
)
def test_workers_fit_the_nodes(asked, nodes, plan):
    assert make_plan(TrainRuntime(**asked), 16, nodes) == plan


@pytest.mark.parametrize(
    ("asked", "nodes", "message"),
    [
        ({"workers": 3}, [(8, 2)], "3 are asked for, but the nodes have free GPUs and CPUs for 2"),
        ({"cpus_per_worker": 3}, [(2, 0), (2, 0)], "CPUs for 0"),
        ({"device": "cuda"}, [(8, 0)], "there is no free GPU"),
        ({"workers": 17}, [(32, 0)], "cannot share a batch of 16"),
        ({}, [], "CPUs for 0"),
    ],
)
def test_workers_that_do_not_fit_are_refused(asked, nodes, message):
    with pytest.raises(JdsrError, match=message):
        make_plan(TrainRuntime(**asked), 16, nodes)
