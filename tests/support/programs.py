import subprocess
import sys


def run_python(*arguments, env, python=sys.executable, cwd=None):
    """The finished process, which must have succeeded."""
    done = subprocess.run(
        [python, *map(str, arguments)],
        env=env,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done
