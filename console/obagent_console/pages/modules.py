"""The list of modules, and one module with its versions."""

from fastapi import APIRouter, HTTPException, Request, Response

from obagent_console.dependencies import TheStore
from obagent_console.reads.modules import read_definition, read_modules, read_versions
from obagent_console.run.painting import Painter
from obagent_console.run.structure import declared_structure
from obagent_console.web.language import _
from obagent_console.web.templating import page

router = APIRouter(include_in_schema=False)


@router.get("/modules")
def module_list(request: Request, store: TheStore) -> Response:
    return page(request, "modules/list.html", modules=read_modules(store))


@router.get("/modules/{module_key:path}")
def module(
    request: Request, store: TheStore, module_key: str, key: str = "", version: str = ""
) -> Response:
    versions = read_versions(store, key or module_key)
    if not versions:
        raise HTTPException(404, _("No module with this key has finished yet."))
    chosen = next((row for row in versions if row.fingerprint == version), versions[0])
    definition = read_definition(store, chosen.module_key, chosen.fingerprint)
    return page(
        request,
        "modules/module.html",
        versions=versions,
        chosen=chosen,
        structure=declared_structure(definition),
        paint=Painter(),
    )
