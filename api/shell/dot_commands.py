"""The lines that start with a dot."""

import inspect
import shlex
import shutil
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ...engine.errors import NotFoundError, OptionError, suggest
from ...engine.text import one_line, printed_width
from ...sql.planner.syntax import literal
from ..cli import commands
from ..cli.formats import WRITERS
from ..cli.terminal import say
from . import manual, paging
from .names import duckdb_functions, in_sql

if TYPE_CHECKING:
    from .interpreter import Interpreter

F = TypeVar("F", bound=Callable[..., None])
MODES = [form for form in WRITERS if form != "parquet"]
# As the shells of DuckDB and SQLite call them.
_OTHER_MODES = dict.fromkeys(["duckbox", "box", "column"], "table") | {"jsonlines": "jsonl"}
_NOT_BORROWED = ("sql", "tables", "read", "explain", "timezone")
_IN_SQL = {
    ".timezone": "Write SET TimeZone = 'ZONE'; or, to store it, run splaydb timezone DATASET ZONE.",
    ".explain": "Write EXPLAIN before the query.",
}
_KEYS = """A statement ends at ;. Tab completes, Alt-Enter starts a line, Ctrl-R searches the
history, Ctrl-C cancels and Ctrl-D leaves."""


class DotCommand(NamedTuple):
    # It takes the interpreter and the words of the line.
    function: Callable[..., None]
    # Its arguments in capitals, or their choices. Completion goes by them.
    usage: str

    @property
    def summary(self) -> str:
        return self.function.__doc__ or ""


DOT_COMMANDS: dict[str, DotCommand] = {}


def _dot(usage: str) -> Callable[[F], F]:
    def declare(function: F) -> F:
        name, _, arguments = usage.partition(" ")
        DOT_COMMANDS[name] = DotCommand(function, arguments)
        return function

    return declare


def borrowed() -> dict[str, commands.Command]:
    """The commands of the command line that serve here too, on the open data set."""
    return {
        f".{name}": each
        for name, each in sorted(commands.COMMANDS.items())
        if each.dataset in ("opens", "makes") and name not in _NOT_BORROWED
    }


def run(shell: "Interpreter", line: str) -> None:
    try:
        name, *arguments = shlex.split(line.removesuffix(";"))
    except ValueError as error:
        raise OptionError(f"cannot read the command: {str(error).lower()}") from None
    known = [*DOT_COMMANDS, *borrowed()]
    # What changes the data set has to be spelt in full.
    starting = [each for each in DOT_COMMANDS if each.startswith(name)]
    name = starting[0] if name not in known and len(starting) == 1 else name
    if name not in known:
        raise NotFoundError(
            f"there is no command {name!r}. {_IN_SQL.get(name) or suggest(name, known)}"
        )
    if name not in DOT_COMMANDS:
        return _run_borrowed(shell, borrowed()[name], arguments)
    function, usage = DOT_COMMANDS[name]
    try:
        inspect.signature(function).bind(shell, *arguments)
    except TypeError:
        raise OptionError(f"write {name} {usage}".rstrip()) from None
    function(shell, *arguments)


def _run_borrowed(shell: "Interpreter", command: commands.Command, arguments: list[str]) -> None:
    parser = command.parser(in_shell=True)

    def refuse(message: str) -> None:
        raise OptionError(f"{message}\nSee .help .{command.name}")

    parser.error = refuse  # type: ignore
    with shell.printing():
        if {"-h", "--help"} & set(arguments):
            return parser.print_help()
        given = parser.read(arguments)
        if getattr(given, "format", None) == "parquet" and not given.output:
            raise OptionError("Parquet needs a file: give --output FILE")
        command.run_on(shell.db, given)


@_dot(".help [NAME]")
def _help(shell: "Interpreter", name: str = "") -> None:
    """Show this, or explain a function or a command, with an example"""
    name = name.lower().removesuffix("()")
    dotted = f".{name.lstrip('.')}"
    theirs = {row[0]: row for row in duckdb_functions()} if name else {}
    if not name:
        own = {f"{n} {each.usage}".rstrip(): each.summary for n, each in DOT_COMMANDS.items()}
        others = manual.listing({"Also": f"{' '.join(borrowed())}, as on the command line."})
        text = f"{manual.listing(own)}\n\n{others}\n\n{manual.wrapped(_KEYS)}"
    elif name in manual.summaries():
        text = manual.entry(name)
    elif name in theirs:
        _, _, parameters, description, example = theirs[name]
        parts = [f"{name}({parameters or ''}), of DuckDB's", manual.wrapped(description)]
        text = "\n\n".join(filter(None, [*parts, example and f"Example:\n  {example}"]))
    elif command := DOT_COMMANDS.get(dotted):
        text = manual.listing({f"{dotted} {command.usage}".rstrip(): command.summary})
    elif dotted in borrowed():
        text = borrowed()[dotted].parser(in_shell=True).format_help().rstrip()
    else:
        hint = suggest(name, [*DOT_COMMANDS, *borrowed(), *manual.summaries(), *theirs])
        raise NotFoundError(f"there is no function or command {name!r}. {hint}")
    with shell.printing():
        say(text)


@_dot(".functions [WORD]")
def _functions(shell: "Interpreter", word: str = "") -> None:
    """List splaydb's functions, or those about a word"""
    found = {
        n: text for n, text in manual.summaries().items() if word.lower() in f"{n} {text}".lower()
    }
    with shell.printing():
        say(manual.listing(found) or f"No function's name or summary has {word!r}.")


@_dot(".tables [TABLE]")
def _tables(shell: "Interpreter", pattern: str = "%") -> None:
    """List tables and views; % in a name stands for any text"""
    names = list(map(one_line, _matching(shell.names.tables, pattern)))
    width = max(map(printed_width, names), default=0) + 2
    across = max(shutil.get_terminal_size().columns // width, 1) if shell.has_screen else 1
    with shell.printing():
        for first in range(0, len(names), across):
            row = names[first : first + across]
            print("".join(name + " " * (width - printed_width(name)) for name in row).rstrip())


@_dot(".schema [TABLE]")
def _schema(shell: "Interpreter", pattern: str = "%") -> None:
    """Show the statements that would make the tables and views"""
    names = _matching(shell.names.tables, pattern)
    if not names and pattern != "%":
        raise NotFoundError(
            f"there is no table {pattern!r}. {suggest(pattern, shell.names.tables)}"
        )
    statements = [_creation(shell, name) for name in names]
    with shell.printing():
        for statement in statements:
            say(statement)


def _creation(shell: "Interpreter", name: str) -> str:
    if (kind := shell.names.tables[name]) == "view":
        return f"CREATE VIEW {in_sql(name)} AS {shell.db.views[name]};"
    columns = ",\n".join(f"  {in_sql(n)} {kind}" for n, kind in shell.names.columns(name).items())
    if kind == "temporary":
        return f"CREATE TEMP TABLE {in_sql(name)} (\n{columns}\n);"
    table = shell.db[name]
    layout = {
        "time": table.time,
        "by": table.by,
        "partition": table.time and (table.partition or "none"),
    }
    options = ", ".join(f"{option} = {literal(value)}" for option, value in layout.items() if value)
    return f"CREATE TABLE {in_sql(name)} (\n{columns}\n){options and f' WITH ({options})'};"


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    wild = pattern.lower().replace("[", "[[]").replace("%", "*")
    return [name for name in names if fnmatchcase(name.lower(), wild)]


@_dot(f".mode [{'|'.join(MODES)}]")
def _mode(shell: "Interpreter", mode: str = "") -> None:
    """Choose how results are written"""
    mode = _OTHER_MODES.get(mode, mode)
    if mode and mode not in MODES:
        raise OptionError(f"there is no mode {mode!r}. {suggest(mode, MODES)}")
    shell.form = mode or shell.form
    if not mode:
        say(shell.form)


@_dot(".headers on|off")
def _headers(shell: "Interpreter", setting: str) -> None:
    """Show the names of columns"""
    shell.header = _is_on(setting)


@_dot(".timer on|off")
def _timer(shell: "Interpreter", setting: str) -> None:
    """Show how long each statement takes"""
    shell.timer = _is_on(setting)


@_dot(".pager on|off")
def _pager(shell: "Interpreter", setting: str) -> None:
    """Scroll what does not fit the screen, in $PAGER or less"""
    shell.pager = paging.pager_command() if _is_on(setting) else None
    if _is_on(setting) and not shell.pager:
        raise NotFoundError("there is no pager: install less, or set PAGER")


def _is_on(setting: str) -> bool:
    if setting.lower() not in ("on", "off"):
        raise OptionError(f"write on or off, not {setting!r}")
    return setting.lower() == "on"


@_dot(".maxrows N")
def _maxrows(shell: "Interpreter", rows: str) -> None:
    """Without a pager, stop after so many rows; 0 shows all"""
    if not rows.isdecimal() and rows != "-1":
        raise OptionError(f"write a number of rows, not {rows!r}")
    shell.most_rows = max(int(rows), 0) or None


@_dot(".output [FILE]")
def _output(shell: "Interpreter", path: str = "stdout") -> None:
    """Write results to a file, or without one to the screen again"""
    shell.send_to(None if path == "stdout" else path)


@_dot(".once FILE")
def _once(shell: "Interpreter", path: str) -> None:
    """Write the next result to a file, such as a .parquet one"""
    shell.once = path


@_dot(".read FILE")
def _read(shell: "Interpreter", path: str) -> None:
    """Run the statements and commands in a file"""
    shell.read(path)


@_dot(".import FILE TABLE")
def _import(shell: "Interpreter", path: str, table: str, *options: str) -> None:
    """Store a file in a table; it takes the options of .load"""
    _run_borrowed(shell, commands.COMMANDS["load"], [table, path, *options])


@_dot(".quit")
@_dot(".exit")
def _quit(shell: "Interpreter") -> None:
    """Leave"""
    shell.has_quit = True
