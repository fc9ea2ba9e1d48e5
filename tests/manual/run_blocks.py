"""Runs each file named as a program of its own, and prints the tracebacks by file.

Each gets a forked process, so that the imports are paid for once and no setting carries over.
"""

import contextlib
import json
import multiprocessing
import runpy
import sys
import traceback
from pathlib import Path

import langchain.agents  # noqa: F401

import obagent_otel.testing


def run(path):
    sys.argv = [path]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            runpy.run_path(path, run_name="__main__")
    except BaseException:
        Path(path).with_suffix(".error").write_text(traceback.format_exc())
    obagent_otel.flush(60)


errors = {}
for path in sys.argv[1:]:
    process = multiprocessing.get_context("fork").Process(target=run, args=(path,))
    process.start()
    process.join()
    error = Path(path).with_suffix(".error")
    errors[Path(path).stem] = error.read_text() if error.exists() else process.exitcode or ""
print(json.dumps(errors))
