"""The `splaydb` command. It only parses and prints."""

import argparse
import dataclasses
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from ..engine.errors import Error, NotFoundError, suggest
from ..engine.registry import FUNCTIONS
from ..partitions.catalog import FILE_NAME
from ..partitions.ingest import ReadOptions
from ..partitions.mode_names import MODES
from ..partitions.store import is_data_set
from ..partitions.times import PERIODS, time_zone
from ..sql.planner.syntax import literal
from . import datasets, display, reports
from .database import Database, connect

_MOST_ROWS_ON_A_TERMINAL = 100
_LOAD_OPTIONS = {
    "time": "the column of dates or times that orders and partitions the rows",
    "by": "the key column, such as the symbol",
    "timezone": "the zone of times that have none, such as America/New_York",
    "start": "for --mode replace: the first time to replace",
    "end": "for --mode replace: the time after the last",
    "batch_id": "a name for this load, which makes a rerun do nothing",
    **{field.name: field.metadata["help"] for field in dataclasses.fields(ReadOptions)},
}


def main(arguments: Sequence[str] | None = None) -> int:
    # Searching the modules' objects for cycles, now and at exit, would outlast a small query.
    gc.freeze()
    given = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        given.run(given)
        sys.stdout.flush()
    except Error as error:
        print(f"splaydb: {display.printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader, such as head, has had enough
            return 141
        print(f"splaydb: cannot print the result: {error.strerror}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="splaydb", description="A columnar time-series store, queried in DuckDB SQL."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, more: str) -> argparse.ArgumentParser:
        formatter = argparse.RawDescriptionHelpFormatter
        return commands.add_parser(
            name, help=summary, description=summary, epilog=more, formatter_class=formatter
        )

    demo = command("demo", "load real Dow Jones prices and explore them", "example: splaydb demo")
    demo.add_argument("dataset", nargs="?", help="a folder in which to keep the tables")
    demo.add_argument(
        "--uci",
        nargs="?",
        const="",
        metavar="FILE",
        help="use UCI's weekly Dow Jones Index set, from this file or else downloaded",
    )
    demo.set_defaults(run=_demo)

    example = "example: splaydb load market daily 'prices/*.csv' --time date --by sym"
    load = command("load", "store files in a table, in one commit", example)
    load.add_argument("dataset", help="the data set's folder, which is made if need be")
    load.add_argument("table")
    load.add_argument("files", nargs="+", help="files, globs or folders")
    load.add_argument(
        "--partition", choices=[*PERIODS, "none"], help="by default, as suits the rows"
    )
    load.add_argument("--mode", choices=MODES, help="by default, append files that are new")
    load.add_argument("--match", nargs="+", metavar="COLUMN", help="for --mode upsert")
    for name, text in _LOAD_OPTIONS.items():
        load.add_argument(f"--{name.replace('_', '-')}", help=text.replace("%", "%%"))
    load.set_defaults(run=_load)

    functions = command(
        "functions",
        "list splaydb's SQL functions, or explain some",
        "example: splaydb functions adf",
    )
    functions.add_argument("names", nargs="*", metavar="NAME")
    functions.set_defaults(run=_functions)

    example = 'example: splaydb sql market "SELECT sym, sparkline(close) FROM daily GROUP BY sym"'
    sql = command("sql", "run SQL on a data set", example)
    sql.add_argument("dataset", help="the data set's folder")
    sql.add_argument("query")
    sql.add_argument("--format", choices=display.FORMATS, default="table")
    sql.add_argument("--timezone", help="the zone of this query's times, if not the data set's")
    sql.set_defaults(run=_sql)

    def on_a_data_set(
        name: str, summary: str, example: str, run: Callable[[Database, Any], None]
    ) -> argparse.ArgumentParser:
        def opened(given: argparse.Namespace) -> None:
            with connect(given.dataset, create=False) as db:
                run(db, given)

        parser = command(name, summary, f"example: splaydb {name} market {example}")
        parser.add_argument("dataset", help="the data set's folder")
        parser.set_defaults(run=opened)
        return parser

    info = on_a_data_set(
        "info", "show tables, columns, partitions and sizes", "trade", reports.info
    )
    info.add_argument("table", nargs="?", help="one table, with each of its partitions")
    summary = "show each key's sparkline, return, volatility, stationarity and autocorrelation"
    explore = on_a_data_set("explore", summary, "daily --start 2022", _explore)
    explore.add_argument("table")
    explore.add_argument("--column", help="by default the obvious one, such as close or price")
    explore.add_argument("--keys", nargs="+", metavar="KEY", help="by default, all")
    explore.add_argument("--start", help="the first time")
    explore.add_argument("--end", help="the time after the last")
    explore.add_argument("--every", help="measure on bars of this length, such as '5 minutes'")
    explore.add_argument("--width", type=int, default=30, help="of the sparklines; by default 30")
    explore.add_argument("--format", choices=display.FORMATS, default="table")
    on_a_data_set("check", "verify every checksum, and name what is damaged", "", reports.check)
    on_a_data_set("history", "list the versions", "", reports.history)
    summary = "make a new version that equals an earlier one"
    restore = on_a_data_set("restore", summary, "41", lambda db, a: db.restore(a.version, a.table))
    restore.add_argument("version", type=int)
    restore.add_argument("table", nargs="?", help="by default, everything")
    summary = "forget earlier versions, and delete their files"
    vacuum = on_a_data_set("vacuum", summary, "--keep 10", lambda db, a: db.vacuum(a.keep))
    vacuum.add_argument("--keep", type=int, default=1, help="how many versions; by default 1")
    return parser


def _demo(given: argparse.Namespace) -> None:
    from .demo import run_demo

    if given.uci is None:
        prices = datasets.dow_jones_daily()
    else:
        prices = datasets.dow_jones_index(given.uci or None).select("date", "close", sym="stock")
    with connect(given.dataset) as db:
        run_demo(db, prices)
    if given.dataset is None:
        print("\nThat data set was temporary. To keep one and query it: splaydb demo market")


def _load(given: argparse.Namespace) -> None:
    options = {
        name: getattr(given, name) for name in ("partition", "mode", "match", *_LOAD_OPTIONS)
    }
    options["match"] = given.match and ",".join(given.match).split(",")
    with _made_only_on_success(given.dataset) as db:
        logging.getLogger("splaydb").setLevel(logging.ERROR)  # the report says it all
        report = db.load(given.table, given.files, **options)
        print(display.printable(f"{report!r}\n{db[given.table]!r}"))
        if given.timezone not in (None, db.timezone):
            zone = display.printable(given.timezone)
            print(f"SQL reads and shows times in {db.timezone}, unless given --timezone {zone}.")


@contextmanager
def _made_only_on_success(dataset: str) -> Iterator[Database]:
    folder = Path(dataset).expanduser().absolute()
    is_new = not is_data_set(folder)
    new_folders = [each for each in (folder, *folder.parents) if not os.path.exists(each)]
    with connect(dataset) as db:
        try:
            yield db
        finally:
            if is_new and not db.tables:
                db.close()
                with suppress(OSError):
                    # The log is still there only if another process has opened the data set.
                    if not (folder / f"{FILE_NAME}-wal").exists():
                        (folder / FILE_NAME).unlink()
                    for each in new_folders:
                        each.rmdir()


def _functions(given: argparse.Namespace) -> None:
    from .reference import section

    for name in given.names or FUNCTIONS:
        if (function := FUNCTIONS.get(name.lower())) is None:
            raise NotFoundError(f"there is no function {name!r}. {suggest(name, FUNCTIONS)}")
        print(section(function) if given.names else f"{function.usage}\n    {function.summary}")


def _sql(given: argparse.Namespace) -> None:
    with connect(given.dataset, create=False) as db:
        if given.timezone:
            db.sql(f"SET TimeZone = {literal(time_zone(given.timezone).key)}")
        result = db.sql(given.query)
    if result.width:
        _print(result, given.format)


def _explore(db: Database, given: argparse.Namespace) -> None:
    table = db[given.table]

    def typed(text: str | None, column: str | None) -> Any:
        is_number = column and table.schema[column].is_integer()
        return int(text) if is_number and text and text.removeprefix("-").isdecimal() else text

    overview = table.explore(
        given.column,
        keys=given.keys and [typed(key, table.by) for key in given.keys],
        start=typed(given.start, table.time),
        end=typed(given.end, table.time),
        every=given.every,
        width=given.width,
    )
    print(overview.as_text()) if given.format == "table" else _print(overview, given.format)


def _print(result: pl.DataFrame, form: str) -> None:
    on_terminal = sys.stdout.isatty()
    if form == "table":
        text = display.as_table(result, _MOST_ROWS_ON_A_TERMINAL if on_terminal else None)
        if on_terminal and result.height > _MOST_ROWS_ON_A_TERMINAL:
            text += f"({result.height:,} rows; --format csv prints them all)\n"
    else:
        text = display.as_csv(result) if form == "csv" else display.as_json(result)
    sys.stdout.write(display.printable(text) if on_terminal else text)
