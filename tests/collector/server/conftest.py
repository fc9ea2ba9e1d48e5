import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def server():
    """With no keys. Tests keep apart by their trace ids."""
    with Server("--sql-timeout-s", 5) as running:
        yield running
