"""What `obagent keys` and `obagent users` share."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Final

import click

from obagent_cli.options import Decorator
from obagent_evals.terminal import sanitize, table

project_option: Final[Decorator] = click.option(
    "--project",
    "projects",
    multiple=True,
    metavar="NAME",
    help="Repeat it for several. If not given, every project.",
)


def role_option(*more: str) -> Decorator:
    roles = click.Choice([*more, "viewer", "editor", "admin"])
    return click.option("--role", type=roles, required=True, help="What its holder may do.")


def grant(name: str, role: str, projects: Sequence[str]) -> dict[str, Any]:
    return {"name": name, "role": role, "projects": list(projects) or None}


def described(account: dict[str, Any]) -> str:
    return sanitize(f"{account['name']} is {account['role']} on {_projects(account)}.")


def account_table(accounts: list[dict[str, Any]]) -> list[str]:
    def last_use(one: dict[str, Any]) -> str:
        if one["last_used_at"]:
            return local_time(one["last_used_at"])
        return "invited" if one["signs_in_with"] == "invitation" else "never"

    rows = [(a["name"], a["role"], _projects(a), a["created_by"], last_use(a)) for a in accounts]
    return table([("NAME", "ROLE", "PROJECTS", "ADDED BY", "LAST USED"), *rows]) if rows else []


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def _projects(account: dict[str, Any]) -> str:
    projects = account["projects"]
    return "every project" if projects is None else ", ".join(projects) or "no project"
