"""Plain functions as Ray tasks."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jdsr.cluster.session import ClusterSettings, ray_session
from jdsr.errors import JdsrError

RELEASE_SECONDS = 5


def map_on_cluster[T, R](settings: ClusterSettings, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, one task an item."""
    with ray_session(settings):
        import ray

        task: Any = ray.remote(lambda item: function(item))
        for result in [task.remote(item) for item in items]:
            yield _get(result)


def free_room() -> list[tuple[int, int]]:
    """The free (CPUs, GPUs) of nodes with room, after a moment for an ended job to let go. Needs a session."""
    import ray
    from ray._private.state import available_resources_per_node

    deadline = time.monotonic() + RELEASE_SECONDS
    while ray.available_resources().get("CPU") != ray.cluster_resources().get("CPU") and time.monotonic() < deadline:
        time.sleep(0.2)
    nodes = available_resources_per_node().values()  # Ray's public calls give only the sum
    return [(int(free["CPU"]), int(free.get("GPU", 0))) for free in nodes if free.get("CPU")]


def has_gpus() -> bool:
    import ray

    return "GPU" in ray.cluster_resources()


def _working_nodes() -> list[dict[str, Any]]:
    """The live nodes that take work, as `ray.nodes()` describes them."""
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def on_every_node(function: Callable[[], object], timeout: float | None = None) -> None:
    """Call `function` once on each working node, naming the node if it fails there. Needs a session."""
    import ray

    task = ray.remote(num_cpus=0, max_retries=0)(lambda: function())
    running = [
        (node, task.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote()) for node in _working_nodes()
    ]
    for node, result in running:
        try:
            _get(result, timeout)
        except (JdsrError, OSError, ImportError, ray.exceptions.RayError) as error:
            raise JdsrError(f"on node {node['NodeManagerAddress']}: {error}") from None


def _get(result: Any, timeout: float | None = None) -> Any:
    import ray

    try:
        return ray.get(result, timeout=timeout)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, JdsrError | OSError | ImportError):
            raise error.cause from None
        raise
