"""Instrumentors patch their libraries for good, so each file of `isolated/` gets a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT

FILES = sorted(Path(__file__).with_name("isolated").glob("with_*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_real_libraries_on_a_scripted_provider(file):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider", file]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
