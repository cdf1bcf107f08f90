import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from fastmix.datasets import simulate_study

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def ax():
    return Figure(figsize=(7, 6), dpi=50).subplots()


@pytest.fixture(scope="session")
def two():
    return simulate_study(40, 600, effect=2, rng=0)


@pytest.fixture(scope="session")
def three():
    return simulate_study(45, 200, n_classes=3, n_changed=45, effect=5, censored_share=0.5, rng=1)
