import pytest

from tests.office import trained


@pytest.fixture(scope="session")
def office_model():
    """A week of 20 hosts, seed 0."""
    return trained(20)
