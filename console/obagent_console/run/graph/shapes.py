"""The nodes and edges of a graph, with the sizes at which they are drawn, in pixels."""

import unicodedata
from dataclasses import dataclass, field
from typing import Final

from obagent_console.run.tree import Box

START: Final = "__start__"
END: Final = "__end__"

NODE_HEIGHT: Final = 28
_CHAR_WIDTH: Final = 7
_MAX_LABEL_CELLS: Final = 22

Point = tuple[float, float]


@dataclass(slots=True)
class Node:
    key: str
    title: str
    module_key: str = ""
    source: str = ""
    runs: list[Box] = field(default_factory=list)
    x: float = 0
    y: float = 0

    @property
    def is_terminal(self) -> bool:
        return self.key in (START, END)

    @property
    def label(self) -> str:
        return _fitted(self.title, _MAX_LABEL_CELLS)

    @property
    def width(self) -> float:
        return 12 if self.is_terminal else _cells(self.label) * _CHAR_WIDTH + 24

    @property
    def has_failed(self) -> bool:
        return any(box.has_failed for box in self.runs)


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    conditional: bool
    loop: bool
    title: str
    taken: bool = False
    path: str = ""
    middle: Point = (0, 0)

    @property
    def label(self) -> str:
        return "" if self.title == self.target else _fitted(self.title, 10)


@dataclass(slots=True)
class Graph:
    nodes: dict[str, Node]
    edges: list[Edge]
    width: float = 0
    height: float = 0
    has_path: bool = False
    left_out: list[str] = field(default_factory=list)


def _cells(text: str) -> float:
    return sum(1.8 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _fitted(text: str, cells: int) -> str:
    if _cells(text[: cells + 1]) <= cells:
        return text
    text = text[:cells]
    while _cells(text) > cells - 1:
        text = text[:-1]
    return f"{text}…"
