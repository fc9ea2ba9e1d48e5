"""HTTP connections as the settings ask for them: with their certificates, through any proxy."""

import urllib.request
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from obagent_otel._export.target import Target, is_loopback
from obagent_otel._settings.table import SdkConfig


def open_pool(url: str, tls: Target | SdkConfig) -> urllib3.PoolManager:
    """A proxy that cannot be used raises `ProxyError`, as one that cannot be reached does later."""
    files = {
        "ca_certs": tls.certificate,
        "cert_file": tls.client_certificate,
        "key_file": tls.client_key,
    }
    options: dict[str, Any] = {name: str(path) for name, path in files.items() if path}
    options["blocksize"] = 256 << 10
    parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return urllib3.PoolManager(**options)
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
        return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=login, **options)
    except ValueError:
        # The error would show the proxy's address, with any password.
        cause = ValueError("its address is not that of an HTTP or HTTPS proxy")
        raise urllib3.exceptions.ProxyError("No usable proxy", cause) from None
