"""Styles and scripts, served from memory and in few round trips, with no build step."""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Final

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from obagent_console.web.urls import url

STATIC: Final = Path(__file__).parents[1] / "static"
_MEDIA_TYPES: Final = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_IMPORTED: Final = re.compile(r'^import [^;"]*"([^"]+)";$', re.MULTILINE)


@cache
def _files() -> dict[str, bytes]:
    paths = (path for path in sorted(STATIC.rglob("*")) if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(STATIC).as_posix(): path.read_bytes() for path in paths}


@cache
def static_path() -> str:
    """Where the static files are served. It changes with them, so browsers may keep them."""
    return f"/static/{hashlib.sha256(b''.join(_files().values())).hexdigest()[:10]}"


def static(name: str) -> str:
    return url(f"{static_path()}/{name}")


def stylesheet(names: Iterable[str]) -> str:
    """The address of several in one."""
    return static(f"css/{'+'.join(names)}.css")


@cache
def imports_of(script: str) -> list[str]:
    """All that a script imports, which a browser would otherwise find a level at a time."""
    found = [script]
    for name in found:
        for relative in _IMPORTED.findall(_files()[name].decode()):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            if imported not in found:
                found.append(imported)
    return found[1:]


async def _serve(request: Request) -> Response:
    stem, suffix = posixpath.splitext(request.path_params["name"])
    folder, names = posixpath.split(stem)
    paths = [posixpath.join(folder, name + suffix) for name in dict.fromkeys(names.split("+"))]
    if not all(path in _files() for path in paths):
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    body = b"".join(_files()[path] for path in paths)
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[suffix])


app: Final = Router([Route("/{name:path}", _serve)], redirect_slashes=False)
