"""How a command says that it could not do its job."""

import click

_EXTRAS = {
    "serve": "embedded",
    "collector": "server",
    "console": "server",
    "demo": "demo",
    "mcp": "mcp",
}


class CannotRun(click.ClickException):
    """Exits 2, since 1 means that the command ran and found something."""

    exit_code = 2


def missing_extra(command: str, error: ModuleNotFoundError) -> CannotRun:
    package = (error.name or "a package").partition(".")[0]
    message = f"`obagent {command}` needs {package}, which is not installed."
    if extra := _EXTRAS.get(command):
        message += (
            f" It comes with the `{extra}` extra. In a clone of obagent-otel, run:\n"
            f'  pip install ".[{extra}]"\n'
            "or, with the URL of the repository:\n"
            f'  pip install "obagent-otel[{extra}] @ git+URL"'
        )
    return CannotRun(message)
