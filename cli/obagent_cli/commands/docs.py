"""`obagent docs`."""

import shutil
import sys
from itertools import groupby
from pathlib import Path

import click

from obagent_cli import manual
from obagent_cli.errors import CannotRun
from obagent_otel._settings.resolving import near_match


def _pages() -> dict[str, Path]:
    return {path.stem: path for path in sorted(manual.folder("docs").glob("*/*.md"))}


@click.command("docs", short_help="Read or search the manual, offline.")
@click.argument(
    "page",
    required=False,
    shell_complete=lambda _ctx, _param, start: [
        name for name in _pages() if name.startswith(start)
    ],
)
@click.option(
    "--grep", "word", metavar="WORD", help="Print the lines that contain this, ignoring case."
)
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Copy the manual and the examples to docs/ and examples/ in this folder.",
)
def command(page: str | None, word: str | None, folder: Path | None) -> None:
    """List the manual's pages, or print one. A search that finds nothing exits 1.

    \b
    Examples:
      obagent docs quickstart
      obagent docs --grep round_anchor
      obagent docs --export ./manual
    """
    pages = _pages()
    if folder is not None:
        if page or word:
            raise click.UsageError("--export copies everything, so it takes no page or --grep.")
        _export(folder)
        return
    if page is not None:
        name = page.lower().removesuffix(".md")
        if name not in pages:
            hint = near_match(name, pages) or " `obagent docs` lists them."
            raise CannotRun(f"The manual has no page {page!r}.{hint}")
        pages = {name: pages[name]}
    texts = {name: path.read_text("utf-8") for name, path in pages.items()}
    if word is not None:
        sys.exit(0 if _grep(texts, word) else 1)
    if page is not None:
        click.echo_via_pager(texts.values())
        return
    for part, names in groupby(texts, key=lambda name: pages[name].parent.name):
        click.echo(part.capitalize())
        for name in names:
            title = next(line for line in texts[name].splitlines() if line.startswith("# "))
            click.echo(f"  {name:<18}{title.removeprefix('# ')}")
        click.echo()
    click.echo("Read one with `obagent docs PAGE`.")


def _grep(texts: dict[str, str], word: str) -> bool:
    found = [
        f"{name}:{number}: {line}"
        for name, text in texts.items()
        for number, line in enumerate(text.splitlines(), 1)
        if word.casefold() in line.casefold()
    ]
    click.echo("\n".join(found) or f"No line holds {word!r}.", err=not found)
    return bool(found)


def _export(folder: Path) -> None:
    if taken := [folder / name for name in manual.FOLDERS if (folder / name).exists()]:
        raise CannotRun(f"{taken[0]} exists, and is left as it is. Choose another folder.")
    ignored = shutil.ignore_patterns("__pycache__", "node_modules")
    try:
        for name in manual.FOLDERS:
            shutil.copytree(manual.folder(name), folder / name, ignore=ignored)
    except OSError as error:
        raise CannotRun(f"Cannot write to {folder}: {error.strerror or error}.") from None
    click.echo(f"Start at {folder / 'docs' / 'README.md'}")
