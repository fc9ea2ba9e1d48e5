"""Sends one notice to one address. Addresses are secrets, so no error or log repeats one."""

import base64
import hmac
import json
import logging
import time
from typing import Any, Final
from urllib.parse import parse_qs, urlsplit

import urllib3

from obagent_console.web.language import _

_TIMEOUT_S: Final = 10
# With these, Apprise reads a file of this machine.
_FILE_OPTIONS: Final = frozenset({"template", "keyfile", "subfile", "pgpkey", "pgppub", "pgpprv"})


class NotSent(Exception):
    """Its text holds nothing of the address, nor of the receiver's answer but its status."""


def fault(address: str) -> str:
    """Why the address cannot be used, or empty if it can."""
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https"):
            has_host = urllib3.util.parse_url(address).host and address.isprintable()
            return "" if has_host else _("it has no host")
    except ValueError:
        return _("it is not a URL")
    if _FILE_OPTIONS & {name.lower() for name in parse_qs(parts.query)}:
        return _("it names a file on the server")
    service = _service(address)
    # Services with no website are local ones: this machine's desktop, log and devices.
    if service is None or not (service.service_url or service.setup_url):
        return _("it is neither an http(s) address nor a supported Apprise URL")
    return ""


def label(address: str) -> str:
    """The address without its secret parts. Other services keep their token in the host."""
    scheme = urlsplit(address).scheme
    host = urllib3.util.parse_url(address).netloc if scheme in ("http", "https") else ""
    return f"{scheme}://{host}…"


def send(address: str, body: dict[str, Any], message_id: str, secret: str) -> None:
    """Raises `NotSent`."""
    if urlsplit(address).scheme in ("http", "https"):
        _post(address, json.dumps(body).encode(), message_id, secret)
        return
    service = _service(address)
    if not (service and service.notify(title=body["title"], body=f"{body['text']}\n{body['url']}")):
        raise NotSent("The service did not accept it.")


def _post(address: str, content: bytes, message_id: str, secret: str) -> None:
    """As https://www.standardwebhooks.com specifies."""
    sent_s = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{sent_s}.".encode() + content, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": sent_s,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    # Imported here, as Apprise is, since most servers never send a notice.
    import requests

    try:
        with requests.post(
            address,
            content,
            headers=headers,
            timeout=_TIMEOUT_S,
            allow_redirects=False,
            stream=True,
        ) as response:
            status = response.status_code
    except requests.exceptions.SSLError:
        raise NotSent("TLS failed.") from None
    except requests.Timeout:
        raise NotSent(f"No answer came in {_TIMEOUT_S} s.") from None
    except requests.RequestException:
        raise NotSent("It could not be reached.") from None
    if 300 <= status < 400:
        raise NotSent(f"It answered {status}, and redirects are not followed.")
    if status >= 400:
        raise NotSent(f"It answered {status}.")


def _service(address: str) -> Any:
    import apprise

    # It would log addresses and answers.
    logging.getLogger("apprise").disabled = True
    service = apprise.Apprise.instantiate(address, asset=apprise.AppriseAsset(app_id="obagent"))
    if service is not None:
        service.redirects = False
    return service
