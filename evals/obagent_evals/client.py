"""The one HTTP client of the commands that call the server."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Final
from urllib.parse import urlencode

import click
import urllib3

from obagent_evals.terminal import sanitize, sanitize_lines
from obagent_otel._export.pools import open_pool
from obagent_otel.config import sdk_config

# A query may take long on a large store.
_TIMEOUT: Final = urllib3.Timeout(connect=10, read=600)
_SET_URL: Final = "set OBAGENT_CONSOLE_URL (or --url) to the console's address"
_SET_PROXY: Final = "Check HTTP_PROXY and HTTPS_PROXY, or name the console's host in NO_PROXY."

Parameters = Mapping[str, str | int | float | None]


class ConsoleError(click.ClickException):
    """Ends a command with exit code 2. `status` is None when no answer came."""

    exit_code = 2

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ConsoleClient:
    """Every method raises `ConsoleError`, with a message for the user, unless the answer is 2xx."""

    def __init__(self, url: str | None = None) -> None:
        config = sdk_config()
        self.url = url or config.console_url
        # A server's shell may hold its whole list of keys.
        self._key = config.console_key.partition(",")[0].strip()
        self._config = config

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        """Opened by the first request, where its failure is explained like any other."""
        return open_pool(self.url, self._config)

    def get_json(self, path: str, parameters: Parameters | None = None) -> Any:
        with self.request("GET", path, parameters) as response:
            return self._json(response)

    def post_json(self, path: str, document: Any, parameters: Parameters | None = None) -> Any:
        return self.post(path, json.dumps(document).encode(), parameters)

    def put_json(self, path: str, document: Any) -> Any:
        with self.request("PUT", path, body=json.dumps(document).encode()) as response:
            return self._json(response)

    def delete(self, path: str, parameters: Parameters | None = None) -> None:
        with self.request("DELETE", path, parameters):
            pass

    def post(self, path: str, body: bytes, parameters: Parameters | None = None) -> Any:
        with self.request("POST", path, parameters, body) as response:
            return self._json(response)

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        parameters: Parameters | None = None,
        body: bytes | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """A streamed response. If the connection breaks while it is read, that raises too."""
        given = {name: value for name, value in (parameters or {}).items() if value is not None}
        target = f"{self.url}{path}?{urlencode(given)}".removesuffix("?")
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            with self._pool.urlopen(
                method,
                target,
                body=body,
                headers=headers,
                timeout=_TIMEOUT,
                retries=False,
                redirect=False,
                preload_content=False,
            ) as response:
                if not 200 <= response.status < 300:
                    raise ConsoleError(self._explain_refusal(response), response.status)
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise ConsoleError(self._explain_failure(error)) from None

    def _json(self, response: urllib3.BaseHTTPResponse) -> Any:
        if response.status == 204:
            return None
        try:
            return json.loads(response.read())
        except ValueError:
            message = f"{self.url} answered, but not as obagent does. Check it, or {_SET_URL}."
            raise ConsoleError(message, response.status) from None

    def _explain_refusal(self, response: urllib3.BaseHTTPResponse) -> str:
        if response.status == 401:
            if self._key:
                return (
                    f"{self.url} refused the key in OBAGENT_CONSOLE_KEY. It must be the server's "
                    "console key, or one from `obagent keys create` that is not revoked; the "
                    "key that sends spans does not read them."
                )
            return f"{self.url} needs a key. Set OBAGENT_CONSOLE_KEY to one of its console's keys."
        if response.status == 413:
            return f"The request is too large for {self.url}, or for a proxy in front of it."
        if location := response.get_redirect_location():
            return f"{self.url} redirects to {sanitize(location)}. Please {_SET_URL}."
        try:
            detail = json.loads(response.read(1 << 20))["detail"]
        except (ValueError, TypeError, KeyError):
            return (
                f"{self.url} answered {response.status}, and not as obagent does. It may be a "
                f"proxy whose server is down, or an OTel Collector; if so, {_SET_URL}."
            )
        text = detail if isinstance(detail, str) else json.dumps(detail)
        return sanitize_lines(text)

    def _explain_failure(self, error: urllib3.exceptions.HTTPError) -> str:
        if isinstance(error, urllib3.exceptions.ProxyError):
            return f"The proxy for {self.url} failed: {error.original_error}. {_SET_PROXY}"
        if isinstance(error, urllib3.exceptions.SSLError):
            return (
                f"TLS to {self.url} failed: {error}. For a private CA, set "
                "OBAGENT_CERTIFICATE to its file. A server with no proxy in front uses http://."
            )
        if isinstance(error, urllib3.exceptions.ConnectTimeoutError):
            return f"Cannot reach {self.url}. Start the server with `obagent serve`, or {_SET_URL}."
        if isinstance(error, urllib3.exceptions.ReadTimeoutError):
            return f"{self.url} gave no answer for {_TIMEOUT.read_timeout} s. See the server's log."
        return f"The answer from {self.url} broke off. See the server's log, and try again."
