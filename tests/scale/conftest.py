import pytest


@pytest.fixture(scope="package")
def _cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    """Two worker processes on loopback."""
    with _cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client
