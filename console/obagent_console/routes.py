"""Adds the pages, the read API and the static files to an app that has `state.store`."""

from typing import Final

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from obagent_console.api import annotations, care_of_data, explain
from obagent_console.api import dataset as dataset_api
from obagent_console.api import modules as modules_api
from obagent_console.api import run as run_api
from obagent_console.api import run_list as run_list_api
from obagent_console.api import trials as trials_api
from obagent_console.pages import (
    alerts,
    modules,
    rating,
    reference,
    run,
    run_list,
    sessions,
    side_by_side,
    sql,
    trials,
)
from obagent_console.run.loading import RunLoader
from obagent_console.web import errors
from obagent_console.web.middleware import PageMiddleware
from obagent_console.web.templating import STATIC, static_path

ROUTERS: Final = (
    run_list.router,
    run.router,
    modules.router,
    trials.router,
    rating.router,
    side_by_side.router,
    sessions.router,
    alerts.router,
    sql.router,
    reference.router,
    care_of_data.router,
    run_list_api.router,
    run_api.router,
    modules_api.router,
    dataset_api.router,
    trials_api.router,
    annotations.router,
    explain.router,
)


def install(app: FastAPI) -> None:
    app.state.runs = RunLoader(app.state.store)
    for router in ROUTERS:
        app.include_router(router)
    app.mount(static_path(), StaticFiles(directory=STATIC))
    app.add_middleware(PageMiddleware, static_path=static_path())
    errors.install(app)
