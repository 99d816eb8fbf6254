"""Keeping NumPy's threads out of torch's way."""

from threadpoolctl import threadpool_limits


def torch_owns_the_cores() -> threadpool_limits:
    """For a block that uses both by turns. Each pool spins after its work, on the cores that the other then needs."""
    return threadpool_limits(1, user_api="blas")
