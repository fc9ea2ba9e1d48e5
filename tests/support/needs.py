"""Skips a test whose program or file is missing. Where CI has installed them, that is a failure."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    if os.environ.get("OBAGENT_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these programs that is on PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"needs {names[0]} on PATH")


def public_schema(name):
    """A file of the OpenTelemetry project's. It is not ours to ship, so this only ever skips."""
    path = Path(os.environ.get("OBAGENT_TEST_SCHEMAS", ROOT.parent / "shared" / "schemas")) / name
    if not path.exists():
        pytest.skip(f"needs the upstream file {name} under OBAGENT_TEST_SCHEMAS")
    return path
