"""English and Chinese. The English text is the key; `locales/zh/*.json` hold the translations."""

import json
from functools import cache
from pathlib import Path
from typing import Final

from obagent_console.web.context import current_request
from obagent_evals.language import N_, _, _n, translate_with

__all__ = ["LANGUAGES", "N_", "_", "_n", "language"]

LANGUAGES: Final = {"en": "English", "zh": "中文"}
LOCALES: Final = Path(__file__).parents[1] / "locales"


def language() -> str:
    """The first supported one in: `?lang=`, the menu's cookie, the browser's preferences."""
    request = current_request()
    if request is None:
        return "en"
    if "language" not in request.scope:
        choices = [
            request.query_params.get("lang", ""),
            request.cookies.get("obagent_lang", ""),
            *request.headers.get("accept-language", "").split(","),
        ]
        codes = (choice.strip()[:2].lower() for choice in choices)
        request.scope["language"] = next((code for code in codes if code in LANGUAGES), "en")
    return str(request.scope["language"])


@cache
def catalogue(code: str) -> dict[str, str]:
    return {
        english: translated
        for path in sorted((LOCALES / code).glob("*.json"))
        for english, translated in json.loads(path.read_bytes()).items()
    }


translate_with(lambda: catalogue(language()))
