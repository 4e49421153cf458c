import pytest


@pytest.fixture
def spec(any_spec):
    return any_spec
