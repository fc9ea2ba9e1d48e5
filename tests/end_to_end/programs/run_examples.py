"""Runs examples in one process, since each takes longer to import than to run.

`main` prints what each one's `main()` returns or raises. `script` runs each as a whole program.
"""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path


def outcome_of_main(path):
    try:
        return f"returned {runpy.run_path(path)['main']()!r}"
    except Exception as error:
        return f"raised {error!r}"


def output_of_script(path):
    sys.argv = [path]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(path, run_name="__main__")
    return printed.getvalue()


how = {"main": outcome_of_main, "script": output_of_script}[sys.argv[1]]
with contextlib.redirect_stdout(sys.stderr):
    results = {Path(path).stem: how(path) for path in sys.argv[2:]}
print(json.dumps(results))
