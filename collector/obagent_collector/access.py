"""Checks a request's key, and guards against cross-site requests and DNS rebinding."""

import base64
import hmac
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from obagent_collector.refusals import Forbidden, Unauthenticated
from obagent_collector.settings import Settings, is_loopback


def matching_key(offered: str, keys: Sequence[str]) -> str | None:
    """Takes the same time however much of a key was guessed right."""
    candidate = offered.strip().encode(errors="replace")
    return next((key for key in keys if hmac.compare_digest(candidate, key.encode())), None)


def offered_key(headers: Mapping[str, str]) -> str:
    """The bearer token, or the key as Langfuse's (Basic) or LangSmith's exporter sends it."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return headers.get("x-api-key", "")


def require_key(headers: Mapping[str, str], keys: Sequence[str], variable: str) -> None:
    """Passes when `keys` is empty. `variable` is the setting that holds them, for the message."""
    offered = offered_key(headers)
    if keys and matching_key(offered, keys) is None:
        problem = "The key was refused" if offered else "No key was sent"
        raise Unauthenticated(
            f"{problem}. This needs the server's {variable}, as `Authorization: Bearer KEY`."
        )


def check_source(request: HTTPConnection, settings: Settings, *, keyed: bool) -> None:
    """Raises `Forbidden` for a request that a page of another site could have made."""
    host = request.headers.get("host", "").lower()
    public = urlsplit((settings.public_url or "").lower())
    # Without a key, a page could point a name of its own at 127.0.0.1 and so share our origin.
    if not keyed and not settings.no_auth and not is_loopback(_host_name(host)):
        raise Forbidden(
            f"This server has no key, so it answers only to localhost, not to {host[:100]!r}. "
            "To serve other names, start it with keys, or with --no-auth."
        )
    site = request.headers.get("sec-fetch-site")
    origin = request.headers.get("origin")
    if site is not None:
        is_link = request.scope["method"] == "GET" and (
            request.headers.get("sec-fetch-dest") == "document"
        )
        allowed = site in ("same-origin", "none") or is_link
    else:
        # Browsers send Sec-Fetch-Site only to localhost and over TLS.
        own = (f"http://{host}", f"https://{host}", f"{public.scheme}://{public.netloc}")
        allowed = origin is None or origin.lower() in own
    if not allowed:
        raise Forbidden(
            "This request comes from a page of another site, which may neither read nor write "
            "here. If that page is this console behind a proxy, start it with --public-url."
        )


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
