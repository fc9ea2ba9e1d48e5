"""Removes credentials from parameters, tool definitions and metadata, at any depth.

This is done before the fingerprint is computed, so rotating one makes no new version.
"""

import re
from functools import lru_cache
from typing import Any

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription|auth|license|master)_?keys?($|_)"
    r"|(secret|password|passwd|passphrase|credential|cookie)s?($|_)"
    r"|(^|_)(auth|authorization|authentication|bearer|jwt|dsn|connection_string|headers)$"
    r"|(^|_|access|auth|api)token$"
)
_TOKENIZERS_OWN = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|stop|end)_token$")
_VARIABLE_OF_A_KEY = re.compile(r"[A-Z0-9_]+_KEY")
# A header's value, or a key in one of the forms that providers issue.
_SECRET_TEXT = re.compile(
    r"(Bearer|Basic|Token) (?=\S*[\d=])[\w.~+/=-]{8,}"
    r"|(sk-|ghp_|gho_|github_pat_|xox[abp]-|hf_|gsk_|AIza|AKIA)[\w-]{16,}"
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+"
)
_ASSIGNMENT = re.compile(r"(-{0,2}[\w.-]{1,100})(=|: )")
_LOGIN = re.compile(r"(?<=://)[^/?#@\s]+@")
_QUERY_ITEM = re.compile(r"(?<=[?&;])([\w.-]+)=[^&;#\s]*")
_SECRET_IN_A_QUERY = ("key", "code", "sig", "signature", "x-amz-signature", "x-goog-signature")
_GONE = "[credential]"


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    words = _WORD_START.sub("_", name).lower()
    is_secret = _SECRET_NAME.search(words) and not _TOKENIZERS_OWN.search(words)
    return bool(is_secret or _VARIABLE_OF_A_KEY.fullmatch(name))


def without_credentials(value: Any) -> Any:
    """For JSON values. An entry that holds a credential is dropped, and a text loses that part."""
    if isinstance(value, str):
        return _clean_text(value)
    if isinstance(value, list):
        return [
            _GONE if at and _names_a_secret(value, at - 1) else without_credentials(item)
            for at, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    named = value.get("name", value.get("key"))
    if "value" in value and isinstance(named, str) and is_secret_name(named):
        value = value | {"value": _GONE}
    return {
        name: _clean_schema(item) if _is_schema(name, item) else without_credentials(item)
        for name, item in value.items()
        if not _holds_a_secret(name, item)
    }


def _holds_a_secret(name: str, item: Any) -> bool:
    if not is_secret_name(name) or isinstance(item, bool):
        return False
    if isinstance(item, int | float):
        return not name.lower().endswith("token")
    # `headers` may also be a table's column titles.
    are_titles = isinstance(item, list) and all(type(one) is str and ":" not in one for one in item)
    return not (are_titles and name == "headers")


def _names_a_secret(items: list[Any], at: int) -> bool:
    """As in `["--token", "x"]` on a command line, and in a header given as a pair."""
    name, following = items[at], items[at + 1]
    if not (isinstance(name, str) and isinstance(following, str)) or "=" in name:
        return False
    if name.startswith("--"):
        return is_secret_name(name[2:]) and not following.startswith("--")
    is_header = "-" in name or name.lower() in ("authorization", "cookie")
    return len(items) == 2 and is_header and is_secret_name(name)


def _is_schema(name: str, item: Any) -> bool:
    """A schema's property may be named `password` without holding one."""
    if not isinstance(item, dict):
        return False
    named = item if name in ("properties", "$defs", "definitions") else item.get("properties")
    return isinstance(named, dict) and all(isinstance(one, dict | bool) for one in named.values())


def _clean_schema(schema: Any, name: str = "") -> Any:
    """A default value can be a credential, as in `def search(query, api_key=KEY)`."""
    if isinstance(schema, list):
        return [_clean_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    cleaned = {
        key: _clean_schema(item, key)
        for key, item in schema.items()
        if not (isinstance(item, str) and is_secret_name(key))
    }
    if "type" in schema or "anyOf" in schema:
        default = schema.get("default")
        if default and _holds_a_secret(name, default):
            del cleaned["default"]
        elif isinstance(default, str):
            cleaned["default"] = _clean_text(default)
    return cleaned


def _clean_text(text: str) -> str:
    """Prose is left alone. Only a text that is a key, a URL or one assignment is checked."""
    if text.count(" ") > 2 or "\n" in text:
        return text
    if _SECRET_TEXT.fullmatch(text):
        return _GONE
    if (setting := _ASSIGNMENT.match(text)) and is_secret_name(setting[1].lstrip("-")):
        return setting[0] + _GONE
    if "://" not in text:
        return text
    return _QUERY_ITEM.sub(_clean_query_item, _LOGIN.sub("", text))


def _clean_query_item(item: re.Match[str]) -> str:
    is_secret = is_secret_name(item[1]) or item[1].lower() in _SECRET_IN_A_QUERY
    return f"{item[1]}={_GONE}" if is_secret else item[0]
