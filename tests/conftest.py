import os
import tracemalloc
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from fastmix import datasets
from fastmix._core import threads

settings.register_profile(
    "quick",
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1500, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _threads_for_small_work():
    """Or n_threads=2 would change nothing at the sizes that tests use."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_WORTH_A_THREAD", 1.0)
        yield


@pytest.fixture(scope="session")
def public():
    """Loads a public study by name."""
    if not os.path.isdir(os.environ.get("FASTMIX_DATA", "")):
        pytest.skip("the public studies are not here: set FASTMIX_DATA to a folder for them")
    return cache(datasets.load)


@pytest.fixture
def peak_bytes():
    """Gives the most that a call allocates."""

    def measure(call):
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
