"""Where a result goes, and in which format."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import polars as pl

from ...engine.errors import Error, OptionError
from ...engine.progress import hide_progress
from ...sql.execution import Sink
from .commands import Given, argument
from .formats import FOR_PEOPLE, WRITERS, writer

OUTPUT = (
    argument("--format", "by default table, or as --output's extension says", choices=WRITERS),
    argument("--output -o", "a file to write, which appears only if all goes well", metavar="FILE"),
    argument(
        "--no-header", "leave the names out of a table or CSV", dest="header", action="store_false"
    ),
)
_BY_EXTENSION = {".txt": "table", ".csv": "csv", ".json": "json", ".parquet": "parquet"}
_BY_EXTENSION |= {".jsonl": "jsonl", ".ndjson": "jsonl"}


def format_of(path: str) -> str | None:
    if (extension := Path(path).suffix.lower()) in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise OptionError(f"{path!r} would not be compressed: use a pipe, or a .parquet file")
    return _BY_EXTENSION.get(extension)


class Output:
    def __init__(self, stream: TextIO, form: str, header: bool = True) -> None:
        self.stream, self.form, self.header = stream, form, header
        self.rows: int | None = None  # of the latest statement, if it had a result
        self._has_written = False
        writer(form, stream, header)  # it may refuse, and should before any statement runs

    @contextmanager
    def result(self, is_last: bool = True) -> Iterator[Sink]:
        """A script's results all show in a table. A format for programs holds only the last."""
        to, self.rows = writer(self.form, self.stream, self.header), None

        def write(frame: pl.DataFrame) -> None:
            if not self.stream.seekable() or self.stream.isatty():  # a pipe may lead to a pager
                hide_progress()
            if self.rows is None and self._has_written and self.form in FOR_PEOPLE:
                self.stream.write("\n")
            self.rows, self._has_written = (self.rows or 0) + frame.height, True
            to.write(frame)

        try:
            yield write if is_last or self.form in FOR_PEOPLE else len
        except BaseException:
            to.abandon()
            raise
        to.finish()


@contextmanager
def output_for(given: Given) -> Iterator[Output]:
    if given.output in (None, "-"):
        yield Output(sys.stdout, given.format or "table", given.header)
        return
    named = format_of(given.output)
    if (form := given.format or named) is None:
        known = ", ".join(_BY_EXTENSION)
        raise OptionError(f"{given.output!r} needs --format, or one of the extensions {known}")
    with whole_file(given.output) as stream:
        yield Output(stream, form, given.header)


def show(frames: Iterable[pl.DataFrame], given: Given) -> None:
    """One result. Only a lone part may be empty."""
    with output_for(given) as output, output.result() as write:
        for frame in frames:
            write(frame)


@contextmanager
def whole_file(name: str) -> Iterator[TextIO]:
    """It is written under another name first, unless it is a pipe or a device."""
    path = Path(name).expanduser()
    try:
        if name.startswith("/dev/fd/") or name == "/dev/stdout" or _is_special(path):
            with open_text(path, "a") as stream:
                yield stream
            return
        path = Path(os.path.realpath(path))
        part = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.part")
        try:
            with _removed_if_killed(part), open_text(part, "x") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(path, part)
                yield stream
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {name}: {error.strerror or error}") from None


@contextmanager
def _removed_if_killed(path: Path) -> Iterator[None]:
    """Such as by `timeout`, or by the closing of the terminal."""

    def end(number: int, _: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [each for each in known if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()


def open_text(path: Path, mode: str) -> TextIO:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore
