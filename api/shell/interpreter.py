"""Running statements and dot commands, whether typed, piped or read from a file."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Self

from ...engine.errors import Error, OptionError
from ...engine.text import counted
from ...sql.execution import Sink
from ..cli import values
from ..cli.output import Output, format_of, open_text, whole_file
from ..cli.terminal import note
from ..database import Database
from . import dot_commands, paging
from .names import Names
from .scripts import pieces

_MOST_ROWS = 40
_DEEPEST_READ = 20


class Interpreter:
    def __init__(self, db: Database, output: Output, kernels: bool, is_typed: bool) -> None:
        self.db, self.names, self._kernels = db, Names(db), kernels
        self.form, self.header, self.timer = output.form, output.header, is_typed
        self.has_screen = is_typed and sys.stdout.isatty()
        self.pager = paging.pager_command() if self.has_screen else None
        self.most_rows: int | None = _MOST_ROWS
        self.once: str | None = None  # the file for the next result
        self.has_quit = False
        self._standard, self._file = output, None
        self._opened, self._depth = ExitStack(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.send_to(None)

    @property
    def in_transaction(self) -> bool:
        return self.db._store().in_transaction

    def run(self, script: str) -> None:
        """It stops at the first failure, and undoes a transaction that the script has begun."""
        parts = list(pieces(script))
        try:
            with self.db._store().script():
                for piece in parts:
                    if self.has_quit:
                        break
                    if piece.is_command:
                        dot_commands.run(self, piece.text)
                    else:  # with the lines before it, so that an error counts from the start
                        text = "\n" * piece.line + piece.text
                        self.db._send(text, self._result, kernels=self._kernels)
        finally:
            self.names = Names(self.db)

    def read(self, path: str) -> None:
        if self._depth >= _DEEPEST_READ:
            raise OptionError(f".read goes more than {_DEEPEST_READ} files deep")
        script, self._depth = values.script(path), self._depth + 1
        try:
            self.run(script)
        except Error as error:
            if not vars(error).setdefault("has_file", False):  # the innermost is the one to name
                error.args, vars(error)["has_file"] = (f"{path}: {error}",), True
            raise
        finally:
            self._depth -= 1

    def send_to(self, path: str | None) -> None:
        """Results go there from now on, or without a path where they went at first."""
        if path and format_of(path) == "parquet":
            raise OptionError(f"a Parquet file holds one result: use .once {path}")
        try:
            self._file = None
            self._opened.close()
            if path:
                stream = self._opened.enter_context(open_text(Path(path).expanduser(), "w"))
                self._file = Output(stream, self.form), format_of(path)
        except OSError as error:
            raise Error(f"cannot write {path or 'the file'}: {error.strerror}") from None

    @contextmanager
    def printing(self) -> Iterator[None]:
        """What a dot command prints goes where a result would."""
        if self._file or not self.has_screen:
            with redirect_stdout(self._output().stream):
                yield
        else:
            with paging.screen(self.pager) as screen, redirect_stdout(screen):  # type: ignore
                yield

    def _output(self) -> Output:
        output, form = self._file or (self._standard, None)
        output.form, output.header = form or self.form, self.header
        return output

    @contextmanager
    def _result(self, is_last: bool) -> Iterator[Sink]:
        began, ended = time.perf_counter(), None
        if self.has_screen and not (self._file or self.once):
            with paging.screen(self.pager) as screen:
                most_rows = None if self.pager else self.most_rows
                viewer = paging.Viewer(screen, self.form, self.header, most_rows)
                yield viewer.write
                viewer.finish()
            tally, ended = viewer.tally(), screen.paged_at
        else:
            with self._destination() as output:
                # Piped SQL gives what `sql` does. A file that was named takes every result.
                with output.result(is_last or output is not self._standard) as write:
                    yield write
                output.stream.flush()
            tally = "" if output.rows is None else counted(output.rows, "row")
        if self.timer:
            took = _duration((ended or time.perf_counter()) - began)
            tally = ", ".join(
                filter(None, [tally, f"{took} to the first screen" if ended else took])
            )
        if tally and (self.timer or self.has_screen):
            note(f"({tally})")

    @contextmanager
    def _destination(self) -> Iterator[Output]:
        if (path := self.once) is None:
            yield self._output()
            return
        self.once = None
        with suppress(_NoResult), whole_file(path) as stream:
            yield (output := Output(stream, format_of(path) or self.form, self.header))
            if output.rows is None:
                self.once = path
                raise _NoResult


class _NoResult(Exception):
    """The file is for the next statement that has one."""


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.{int(seconds < 0.01)}f} ms" if seconds < 1 else f"{seconds:,.2f} s"
