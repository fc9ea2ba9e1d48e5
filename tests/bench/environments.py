"""A peer's environment, made once and kept under `.cache/`."""

import hashlib
import subprocess
import sys

from tests.support.needs import ROOT


def python_with(*requirements, constrained=True):
    """With our constraints, every peer runs on the same LangChain and LangGraph as we do."""
    constraints = ROOT / "constraints.txt"
    pinned = " ".join(requirements) + constraints.read_text() * constrained
    folder = ROOT / ".cache" / "bench" / hashlib.sha256(pinned.encode()).hexdigest()[:12]
    python = folder / "bin" / "python"
    if not (folder / ".installed").exists():
        print(f"Installing {requirements[0]} ...", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        limits = ["--constraint", constraints] * constrained
        subprocess.run(
            [*uv, "pip", "install", "--python", python, *limits, *requirements], check=True
        )
        (folder / ".installed").touch()
    return python
