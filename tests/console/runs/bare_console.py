"""The console's routes on a store of a test's own, behind a path prefix and with no server."""

from fastapi import FastAPI
from starlette.testclient import TestClient

from obagent_collector.metadata import Metadata
from obagent_collector.settings import Settings
from obagent_console import routes

PREFIX = "/team/obagent"


def bare_console(store, folder, **options):
    app = FastAPI()
    app.state.store = store
    app.state.metadata = Metadata(f"sqlite:///{folder}/db")
    app.state.metadata.migrate()
    app.state.settings = Settings(port=0)
    routes.install(app)
    return TestClient(app, root_path=PREFIX, **options)
