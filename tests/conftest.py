import os
from pathlib import Path

import pytest
from hypothesis import settings

from jdsr.base.process import collect_rarely

SLOWEST = ("test_repro.py", "test_research.py", "test_local_ray.py", "test_server.py")

collect_rarely()
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that a parallel run does not end with one of them alone."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def real_data():
    """The folder of benchmark pictures, golden files and camera raws that docs/development.md describes."""
    if "JDSR_TEST_DATA" not in os.environ:
        pytest.skip("set JDSR_TEST_DATA to the folder of real test data")
    return Path(os.environ["JDSR_TEST_DATA"]).resolve()
