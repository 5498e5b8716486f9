import pytest

from relay_ray.compute import Worker
from tests.eqr.reading.support import Reader


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    worker = Worker(1, 2 * 10**9, tmp_path_factory.mktemp("reader"))
    yield Reader(worker)
    worker.close()
