"""HTTP connections as the settings ask for them: with their certificates, through any proxy."""

import urllib.request
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from obagent_otel._delivery.target import Target, is_loopback
from obagent_otel._settings.table import SdkConfig


def open_pool(url: str, tls: Target | SdkConfig) -> urllib3.PoolManager:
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
    proxy_url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=proxy_url.auth and unquote(proxy_url.auth))
    return urllib3.ProxyManager(proxy_url._replace(auth=None).url, proxy_headers=login, **options)
