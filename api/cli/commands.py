"""Declaring commands, and reading the arguments of one."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from ...engine.errors import suggest
from ...engine.text import printable
from ...partitions.catalog import FILE_NAME
from ...partitions.files import ColumnFiles
from ...partitions.leftovers import last_begun
from ...partitions.store import is_data_set
from ..database import Database, connect
from . import values

Given = argparse.Namespace
F = TypeVar("F", bound=Callable[..., None])
# What a command does with its first argument. One that "makes" a data set takes a new folder too,
# and one that "may make" takes no folder for a temporary one.
DataSet = Literal["opens", "makes", "may make", "none"]


class Argument(NamedTuple):
    names: tuple[str, ...]
    settings: dict[str, Any]


def argument(names: str, help: str, **settings: Any) -> Argument:
    return Argument(tuple(names.split()), {"help": help.replace("%", "%%"), **settings})


TABLE = argument("table", "the table's name")
AT = argument(
    "--at",
    "read an earlier version: its number, or a time with a zone",
    type=values.version,
    metavar="VERSION",
)
ROWS = (
    argument("--start", "the first time", metavar="TIME"),
    argument("--end", "the time after the last", metavar="TIME"),
    argument("--keys", "by default, all", nargs="+", action="extend", metavar="KEY"),
)
_RESOURCES = (
    argument("--memory-limit", "such as 4GB; by default, the machine's memory", metavar="SIZE"),
    argument("--threads", "by default, one a core", type=int, metavar="N"),
    argument("--cluster", "the address of a Dask scheduler to share the work", metavar="ADDRESS"),
    argument("--no-progress", "show no bar for long work", dest="progress", action="store_false"),
)
_FOLDERS = {
    "opens": argument("dataset", "the data set's folder"),
    "makes": argument("dataset", "the data set's folder, which is made if need be"),
    "may make": argument("dataset", "the data set's folder; by default a temporary one", nargs="?"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\nFor help: {self.prog} --help\n")

    def read(self, words: Sequence[str]) -> Given:
        given, others = self.parse_known_intermixed_args(words)
        if others and others[0].startswith("--"):
            name = others[0].partition("=")[0]
            known = [each for each in self._option_string_actions if each.startswith("--")]
            self.error(f"there is no option {name!r}. {suggest(name, known)}")
        if others:
            self.error(f"too many arguments: {' '.join(others)}")
        return given


class Command(NamedTuple):
    name: str
    # It takes the opened data set, if there is one, and the arguments.
    function: Callable[..., None]
    example: str
    arguments: Sequence[Argument]
    dataset: DataSet

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").split("\n")[0]

    def parser(self, in_shell: bool = False) -> Parser:
        """In the shell, the data set is open already."""
        parser = Parser(
            prog=f".{self.name}" if in_shell else f"splaydb {self.name}",
            description=self.summary,
            epilog=None if in_shell else f"example: splaydb {self.name} {self.example}".rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        opens = self.dataset != "none" and not in_shell
        for each in [_FOLDERS[self.dataset], *self.arguments] if opens else self.arguments:
            parser.add_argument(*each.names, **each.settings)
        resources = parser.add_argument_group("resources")
        for each in _RESOURCES if opens else ():
            resources.add_argument(*each.names, **each.settings)
        return parser

    def run(self, given: Given) -> None:
        if self.dataset == "none":
            return self.function(given)
        names = "memory_limit", "threads", "cluster", "progress"
        limits = {name: getattr(given, name) for name in names}
        if self.dataset == "opens" or given.dataset is None:
            opened = connect(given.dataset, create=given.dataset is None, **limits)
        else:
            opened = _kept_only_if_written(given.dataset, limits)
        with opened as db:
            self.run_on(db, given)

    def run_on(self, db: Database, given: Given) -> None:
        version = getattr(given, "at", None)
        self.function(db if version is None else db.at(version), given)


COMMANDS: dict[str, Command] = {}


def command(example: str, *arguments: Argument, dataset: DataSet = "opens") -> Callable[[F], F]:
    """The function's name is the command's, and its docstring the help."""

    def declare(function: F) -> F:
        name = function.__name__.replace("_", "-")
        COMMANDS[name] = Command(name, function, example, arguments, dataset)
        return function

    return declare


def parse(words: Sequence[str]) -> tuple[Command, Given]:
    """Only the named command's parser is built, which saves a small query some milliseconds."""
    if words[:1] == ["help"] and len(words) == 2:
        words = [words[1], "--help"]
    if words and (found := COMMANDS.get(words[0])):
        return found, found.parser().read(words[1:])
    listing = "".join(f"\n  {name:<19}{each.summary}" for name, each in sorted(COMMANDS.items()))
    parser = Parser(
        prog="splaydb",
        usage="splaydb COMMAND [DATASET] ...",
        description=f"A columnar time-series store, queried in DuckDB SQL.\n\ncommands:{listing}",
        epilog="For a command's arguments and an example: splaydb COMMAND --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show splaydb's version")
    if words and words[0] != "help" and not words[0].startswith("-"):
        parser.error(f"there is no command {words[0]!r}. {suggest(words[0], sorted(COMMANDS))}")
    if parser.parse_args([word for word in words if word != "help"]).version:
        print(f"splaydb {program_version()}")
    else:
        parser.print_help(sys.stdout if words else sys.stderr)
    parser.exit(0 if words else 2)


def program_version() -> str:
    from importlib.metadata import version  # slow to import

    return version("splaydb")


@contextmanager
def _kept_only_if_written(dataset: str, limits: dict[str, Any]) -> Iterator[Database]:
    folder = Path(dataset).expanduser().absolute()
    is_new = not is_data_set(folder)
    new_folders = [each for each in (folder, *folder.parents) if not os.path.exists(each)]
    is_unused = False
    try:
        with connect(dataset, **limits) as db:
            try:
                yield db
            finally:
                # After files that were rolled back, a folder without its catalog would not open.
                is_unused = is_new and not (db.version or last_begun(ColumnFiles(db.path)))
    finally:
        with suppress(OSError):
            # The log is still there only if another process has opened the data set.
            if is_unused and not (folder / f"{FILE_NAME}-wal").exists():
                (folder / FILE_NAME).unlink()
                for each in new_folders:
                    each.rmdir()
