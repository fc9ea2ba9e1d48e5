"""Puts the request in context, and adds the security and caching headers to its response."""

from typing import Final

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from obagent_console.web.context import is_signed_in, use_request

# No page writes a remote address into `src`. A script does, once the reader has asked for it.
MEDIA_POLICY: Final = "img-src 'self' data: http: https:; media-src data:"
HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        f"{MEDIA_POLICY}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class PageMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        request = Request(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                # What a browser has stored, Back shows after signing out.
                caching = "no-store" if is_signed_in(request) else "private, no-cache"
                headers.setdefault("Cache-Control", caching)
            await send(message)

        with use_request(request):
            return await self._app(scope, receive, send_with_headers)
