import pytest

from tests.console.accounts.team import keyed_server


@pytest.fixture(scope="package")
def server():
    """Its tests keep apart by their projects' names."""
    with keyed_server() as running:
        yield running
