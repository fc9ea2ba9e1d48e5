"""Reads the manual's pages."""

import re

from markdown_it import MarkdownIt


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def file_name(block):
    """The name under which a guide says to save this block, if it does."""
    found = re.search(r'title="(\w+\.\w+)"', block.info)
    return found and found[1]
