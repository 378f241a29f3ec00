import pytest

from tests.distributed.mortal import MortalCluster


@pytest.fixture(scope="module")
def workers():
    cluster = MortalCluster(2)
    yield cluster
    cluster.close()


@pytest.fixture
def client(workers):
    workers.restore(2)
    return workers.client
