"""The files that commands read and write. A name that ends in .gz is a compressed one."""

import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from obagent_cli.errors import CannotRun

UNREADABLE = (OSError, EOFError, zlib.error)


def expanded(path: Path, file: IO[bytes]) -> IO[bytes] | io.BufferedIOBase:
    """The content of the open file. Reading it may raise any of `UNREADABLE`."""
    return gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes] | io.BufferedIOBase]:
    """A private file that takes the place of `path` only if the block ends well."""
    try:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            # A device or a pipe must not be replaced.
            with click.open_file(str(path), "wb") as stream:
                yield stream
                stream.flush()
            return
        target = path.resolve()
        descriptor, name = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                if path.suffix == ".gz":
                    with gzip.GzipFile(target.name, "wb", 3, file) as compressed:
                        yield compressed
                else:
                    yield file
                file.flush()
                os.fsync(descriptor)
            Path(name).replace(target)
        finally:
            Path(name).unlink(missing_ok=True)
    except BrokenPipeError:
        # As into `head`, which click ends quietly.
        raise
    except OSError as error:
        raise CannotRun(f"Cannot write to {path}: {error.strerror}.") from None
