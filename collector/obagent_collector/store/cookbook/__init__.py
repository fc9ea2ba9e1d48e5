"""Ready queries on the public views. Each is a `.sql` file whose first line is its title."""

from importlib.resources import files
from typing import NamedTuple


class Recipe(NamedTuple):
    name: str
    title: str
    sql: str


def recipes() -> list[Recipe]:
    found = []
    for file in sorted(files(__package__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".sql"):
            title, _, sql = file.read_text(encoding="utf-8").partition("\n")
            name = file.name.removesuffix(".sql").partition("_")[2]
            found.append(Recipe(name, title.removeprefix("-- "), sql.strip()))
    return found
