"""The WAL files that this process holds, apart from `segments` since that loads protobuf."""

import weakref
from typing import BinaryIO

open_files: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


def close_inherited() -> None:
    """A forked child's copy of a file would keep its parent's lock alive."""
    for file in list(open_files):
        file.close()
