import pytest

from obagent_collector.metadata import Metadata
from tests.support.postgresql import postgresql


@pytest.fixture(scope="session")
def new_postgresql_database():
    with postgresql() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Of an empty database, of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/metadata.sqlite3"
    return request.getfixturevalue("new_postgresql_database")()


@pytest.fixture
def metadata(url):
    with Metadata(url) as opened:
        opened.migrate()
        yield opened
