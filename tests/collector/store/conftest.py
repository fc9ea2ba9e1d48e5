import pytest

from tests.support.stores import new_store


@pytest.fixture(scope="session")
def store():
    """Shared by tests, which keep apart by their trace ids and module keys."""
    with new_store() as shared:
        yield shared


@pytest.fixture
def empty_store():
    with new_store() as own:
        yield own
