"""The files that commands read and write. A name that ends in .gz is a compressed one."""

import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

import click

from obagent_cli.errors import CannotRun
from obagent_evals.terminal import sanitize_json

UNREADABLE = (OSError, EOFError, zlib.error)


def decompressed(path: Path, file: IO[bytes]) -> IO[bytes] | io.BufferedIOBase:
    """The content of the open file. Reading it may raise any of `UNREADABLE`."""
    return gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file


def read_bytes(path: Path, max_bytes: int, advice: str) -> bytes:
    """`-` is standard input. `advice` is for a file that is too large."""
    try:
        with click.open_file(str(path), "rb") as file:
            content = decompressed(path, file).read(max_bytes + 1)
    except UNREADABLE as error:
        raise CannotRun(f"Cannot read {path}: {error}.") from None
    if len(content) > max_bytes:
        raise CannotRun(f"{path} is over {max_bytes >> 20} MiB. {advice}")
    return content


def read_text(file: TextIO) -> str:
    try:
        return file.read()
    except UnicodeDecodeError:
        raise CannotRun(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def line_writer(path: Path) -> Iterator[Callable[[bytes], object]]:
    """Like `writing`, for lines of recorded data. A terminal gets them sanitized."""
    with writing(path) as out:
        if out.isatty():
            yield lambda line: out.write(sanitize_json(line.decode()).encode())
        else:
            yield out.write


def destination(path: Path) -> str:
    return "" if str(path) == "-" else f" to {path}"


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes] | io.BufferedIOBase]:
    """A private file that takes the place of `path` only if the block does not raise."""
    # Where standard output is redirected to a file, that file must not be replaced.
    path = Path("-") if path == Path("/dev/stdout") else path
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
        # For example into `head`, which click ends quietly.
        raise
    except OSError as error:
        raise CannotRun(f"Cannot write to {path}: {error.strerror}.") from None
