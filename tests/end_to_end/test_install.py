"""The package as a stranger gets it: installed far from the checkout, in a new environment."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.programs import run_python
from tests.support.server import Server

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).parent / "programs" / "declared_agent.py"
PACKAGES = {
    f"obagent_{name}" for name in ("semconv", "otel", "collector", "evals", "console", "cli")
}


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    return call(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    git = needs.program("git")
    if not (needs.ROOT / ".git").exists():
        needs.missing("needs a git checkout")
    copy = tmp_path_factory.mktemp("repository")
    listed = call(
        git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=needs.ROOT
    )
    for name in listed.split("\0"):
        if (needs.ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(needs.ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0")
    for step in (("init",), ("add", "."), (*identity, "commit", "--message", "Copy")):
        call(git, *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """uv builds the sdist first, and the wheel from that."""
    built = tmp_path_factory.mktemp("dist")
    uv("build", repository, "--out-dir", built)
    [path] = built.glob("*.whl")
    return path


def install(requirement, folder):
    python = folder / "venv" / "bin" / "python"
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", python, "-c", needs.ROOT / "constraints.txt", requirement)
    return python


def test_the_wheel_holds_our_packages_and_their_data_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == PACKAGES
    assert {f"{package}/py.typed" for package in PACKAGES} <= set(names)
    assert "obagent_cli/_bundled/examples/demo.py" in names
    assert "obagent_cli/_bundled/docs/reference/attributes.md" in names
    assert not [name for name in names if "node_modules" in name or name.endswith(".pyc")]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_server_and_a_program_work_when_installed(source, wheel, repository, tmp_path):
    url = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    python = install(f"obagent-otel[embedded] @ {url}", tmp_path)

    with Server(obagent=[python.with_name("obagent")]) as server:
        done = run_python(PROGRAM, source, env=server.env, python=python, cwd=tmp_path)
        run_id = json.loads(done.stdout)[0]["run_id"]
        rows = server.sql(f"SELECT input_tokens FROM oa_run WHERE run_id = '{run_id}'")
        assert rows == [{"input_tokens": 130}]
        assert "分诊" in server.request("GET", f"/runs/{run_id}").data.decode()


def test_the_base_install_has_no_server_and_names_the_extra(wheel, tmp_path):
    python = install(wheel, tmp_path)
    listed = json.loads(uv("pip", "list", "--python", python, "--format", "json"))
    server_packages = {"fastapi", "uvicorn", "clickhouse-connect", "chdb", "jinja2", "scipy"}
    assert not server_packages & {package["name"] for package in listed}

    for command, extra in (("serve", "embedded"), ("demo", "demo")):
        done = subprocess.run(
            [
                python.with_name("obagent"),
                command,
                "--port=0",
                "--otlp-http-port=off",
                "--otlp-grpc-port=off",
            ],
            env=os.environ | {"OBAGENT_HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 2
        assert f".[{extra}]" in done.stderr
        assert "Traceback" not in done.stderr
