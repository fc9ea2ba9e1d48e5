"""Addresses of the console's own pages. They hold under a path prefix."""

from urllib.parse import quote, urlencode

from starlette.requests import Request

from obagent_console.web.context import current_request


def url(path: str, /, **query: object) -> str:
    """`path` behind the prefix. `None` and `""` are left out of the query; a list repeats."""
    request = current_request()
    prefix = request.scope.get("root_path", "").rstrip("/") if request else ""
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    encoded = urlencode(given, doseq=True)
    return f"{prefix}{path}?{encoded}" if encoded else f"{prefix}{path}"


def own_address(request: Request) -> str:
    """The address that reached this server, for lines that a reader copies."""
    public_url: str | None = request.app.state.settings.public_url
    return (public_url or f"{request.url.scheme}://{request.url.netloc}{url('')}").rstrip("/")


def page_path() -> str:
    """The path of this page without the prefix."""
    request = current_request()
    path: str = request.scope["path"] if request else "/"
    prefix = url("")
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


def this_url(**changes: object) -> str:
    """This page with some of its query changed. `None` removes a parameter."""
    request = current_request()
    given = request.query_params if request else None
    query: dict[str, object] = {name: given.getlist(name) for name in given} if given else {}
    here = page_path()
    first, slash, rest = here.removeprefix("/").partition("/")
    # What follows these is one key, whose slashes a browser must not read as a path.
    is_key = slash and first in ("modules", "sessions")
    path = f"/{first}/{quote(rest, safe='')}" if is_key else quote(here)
    return url(path, **(query | changes))


def run_url(run_id: str, /, **query: object) -> str:
    """`select=SPAN_ID` opens the way to one instance or flow node and scrolls to it."""
    return url(f"/runs/{quote(run_id, safe='')}", **query)


def module_url(module_key: str, /, **query: object) -> str:
    return _keyed_url("/modules", module_key, query)


def session_url(session_id: str, /, **query: object) -> str:
    return _keyed_url("/sessions", session_id, query)


def _keyed_url(path: str, key: str, query: dict[str, object]) -> str:
    """A key that no path can carry, such as `..` or one with a line break, goes in `?key=`."""
    if key in (".", "..") or not key.isprintable():
        return url(f"{path}/-", key=key, **query)
    return url(f"{path}/{quote(key, safe='')}", **query)
