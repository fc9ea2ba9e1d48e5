"""Loads what a command's flag names in the user's own code."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from obagent_cli.errors import CannotRun
from obagent_evals.terminal import sanitize
from obagent_otel._core.endings import describe


def load(reference: str | None) -> Any:
    """`package.module:name` from the current folder, or `path/file.py:name`."""
    if reference is None:
        return None
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise CannotRun(f"{reference!r} names no function. Write app:triage or app.py:triage.")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        file = Path(module).resolve()
        if not file.is_file():
            raise CannotRun(f"There is no file {module}.")
        module, folders = file.stem, [file.parent, *folders]
    sys.path[:0] = map(str, folders)
    try:
        loaded = importlib.import_module(module)
        if len(folders) > 1 and Path(loaded.__file__ or "").resolve() != file:
            raise ImportError(f"another module is called {module} too, so rename the file")
        return reduce(getattr, name.split("."), loaded)
    except (Exception, SystemExit) as error:
        raise CannotRun(sanitize(f"Cannot load {reference}. {describe(error)}")) from None
