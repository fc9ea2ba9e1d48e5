"""Writes `docs/reference/commands.md` from the command's own help."""

import click

from obagent_cli.main import main
from tests.support.needs import ROOT

PAGE = ROOT / "docs" / "reference" / "commands.md"
_NOTICE = "<!-- Generated from the commands' help by `make generate`. -->"


def commands():
    root = click.Context(main)
    found = {}
    for name in main.list_commands(root):
        found[name] = command = main.get_command(root, name)
        found |= {f"{name} {own}": one for own, one in getattr(command, "commands", {}).items()}
    return found


def render():
    root = click.Context(main, info_name="obagent", terminal_width=96, **main.context_settings)
    sections = [_NOTICE, "# Commands", f"```text\n{root.get_help()}\n```"]
    for name, command in commands().items():
        help_text = click.Context(command, parent=root, info_name=name).get_help()
        sections += [f"## `obagent {name}`", f"```text\n{help_text}\n```"]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
