"""Finds the docs and the examples, inside an installed package or at a checkout's root."""

from pathlib import Path
from typing import Final

FOLDERS: Final = ("docs", "examples")
_PACKAGE = Path(__file__).parent


def folder(name: str) -> Path:
    bundled = _PACKAGE / "_bundled"
    return (bundled if bundled.is_dir() else _PACKAGE.parents[1]) / name
