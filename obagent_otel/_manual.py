"""Finds the docs and the examples, which lie inside an installed package or beside a checkout's."""

from pathlib import Path
from typing import Final

FOLDERS: Final = ("docs", "examples")
_PACKAGE = Path(__file__).parent


def folder(name: str) -> Path:
    bundled = _PACKAGE / "_bundled"
    return (bundled if bundled.is_dir() else _PACKAGE.parent) / name
