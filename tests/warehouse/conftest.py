import pytest

from tests.warehouse.synthetic import ENGINES, Home, context_of


@pytest.fixture(params=ENGINES)
def home(request, tmp_path):
    return Home(context_of(tmp_path / "it's {{ a }} home", request.param))


@pytest.fixture
def local(tmp_path):
    return Home(context_of(tmp_path / "it's {{ a }} home"))
