"""A peer's environment, made once and kept under `.cache/`."""

import hashlib
import subprocess
import sys

from tests.support.needs import ROOT


def python_with(*requirements, constrained=True):
    """With our constraints, every peer runs on the same LangChain and LangGraph as we do."""
    constraints = ROOT / "constraints.txt"
    pins = constraints.read_text() * constrained
    name = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    folder = ROOT / ".cache" / "bench" / name
    python, installed = folder / "bin" / "python", folder / ".installed"
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing {requirements[0]} ...", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        if not installed.exists():
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        limits = ["--constraint", constraints] * constrained
        subprocess.run(
            [*uv, "pip", "install", "--python", python, *limits, *requirements], check=True
        )
        installed.write_text(pins)
    return python
