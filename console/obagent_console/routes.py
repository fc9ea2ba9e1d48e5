"""Adds the pages, the read API and the static files to an app that has `state.store`."""

from functools import lru_cache, partial
from typing import Final

from fastapi import Depends, FastAPI

from obagent_collector.store.reader import Reader
from obagent_console import permissions
from obagent_console.accounts import api as accounts_api
from obagent_console.accounts import oidc, retention, sign_in
from obagent_console.accounts import page as settings
from obagent_console.alerts import page as alerts
from obagent_console.annotations import api as annotations
from obagent_console.annotations import explain, rating
from obagent_console.data import api as data_api
from obagent_console.datasets import add_page as add_to_dataset
from obagent_console.datasets import api as dataset_api
from obagent_console.datasets import editing as dataset_editing
from obagent_console.datasets import make_a_test
from obagent_console.datasets import page as datasets
from obagent_console.failures import api as failures_api
from obagent_console.failures import page as failures
from obagent_console.judges import api as judges_api
from obagent_console.judges import external_api as external_judges_api
from obagent_console.judges import page as judges
from obagent_console.modules import api as modules_api
from obagent_console.modules import compare_page, trends
from obagent_console.modules import list_page as registry
from obagent_console.modules import page as modules
from obagent_console.monitors import api as monitors_api
from obagent_console.monitors import page as monitors
from obagent_console.playground import page as playground
from obagent_console.reference import page as reference
from obagent_console.run import api as run_api
from obagent_console.run import page as run
from obagent_console.run.loading import RunCache
from obagent_console.run_list import api as run_list_api
from obagent_console.run_list import page as run_list
from obagent_console.scores import api as scores_api
from obagent_console.scores import page as scores
from obagent_console.sessions import page as sessions
from obagent_console.side_by_side import page as side_by_side
from obagent_console.trials import api as trials_api
from obagent_console.trials import page as trials
from obagent_console.user_sql import api as sql_api
from obagent_console.user_sql import page as sql
from obagent_console.web import assets, errors, projects
from obagent_console.web.middleware import PageMiddleware

_CACHED_READERS: Final = 256

ROUTERS: Final = (
    run_list.router,
    run.router,
    registry.router,
    modules.router,
    compare_page.router,
    trends.router,
    failures.router,
    scores.router,
    trials.router,
    datasets.router,
    dataset_editing.router,
    add_to_dataset.router,
    make_a_test.router,
    playground.router,
    rating.router,
    side_by_side.router,
    sessions.router,
    alerts.router,
    judges.router,
    monitors.router,
    sql.router,
    reference.router,
    projects.router,
    sign_in.router,
    oidc.router,
    settings.router,
    sql_api.router,
    data_api.router,
    retention.router,
    accounts_api.router,
    run_list_api.router,
    run_api.router,
    modules_api.router,
    dataset_api.router,
    trials_api.router,
    annotations.router,
    scores_api.router,
    failures_api.router,
    judges_api.router,
    external_judges_api.router,
    monitors_api.router,
    explain.router,
)


def install(app: FastAPI) -> None:
    # A reader looks the tables up once for its scope.
    app.state.reader_for = lru_cache(_CACHED_READERS)(partial(Reader, app.state.store))
    # On the app, so that it also stands before a route that is added elsewhere.
    app.router.dependencies.append(Depends(permissions.authorize))
    app.state.run_cache = RunCache()
    for router in ROUTERS:
        app.include_router(router, dependencies=[Depends(projects.redirect_to_remembered)])
    app.mount(assets.static_path(), assets.app)
    app.add_middleware(PageMiddleware)
    errors.install(app)
