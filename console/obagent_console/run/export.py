"""One run as a single HTML file, from the templates, styles and scripts of its page."""

import base64
import hashlib
import re
from functools import cache
from typing import Final, NamedTuple

from markupsafe import Markup

from obagent_console.web.assets import STATIC
from obagent_console.web.middleware import MEDIA_POLICY
from obagent_console.web.templating import STYLESHEETS

RUN_STYLESHEETS: Final = (
    "run",
    "outline",
    "board",
    "flow",
    "card",
    "structure",
    "diff",
    "timeline",
    "conversation",
    "annotations",
)
# Each after those that it imports. Their top-level names must differ, since they become one.
_SCRIPTS: Final = (
    "dom",
    "copy",
    "keys",
    "pictures",
    "preferences",
    "times",
    "run/selection",
    "run/copying",
    "run/file",
)
_IMPORT: Final = re.compile(r'^import [^;]*";$', re.MULTILINE)


class Assets(NamedTuple):
    """`policy` lets exactly this style and this script run."""

    style: Markup
    script: Markup
    policy: str


@cache
def inlined_assets() -> Assets:
    style = "".join(_read(f"css/{name}.css") for name in (*STYLESHEETS, *RUN_STYLESHEETS))
    script = "".join(_IMPORT.sub("", _read(f"js/{name}.js")) for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        f"{MEDIA_POLICY}; base-uri 'none'; form-action 'none'"
    )
    return Assets(Markup(style), Markup(script), policy)


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
