"""The commands that describe a data set."""

import polars as pl

from ...engine.errors import StoreError
from ...engine.text import one_line
from ..database import Database
from ..display import as_table
from ..table import Table
from .commands import AT, TABLE, Given, argument, command
from .output import OUTPUT, output_for, show
from .terminal import say


@command("market", AT)
def tables(db: Database, _: Given) -> None:
    """List the tables, one a line"""
    for name in db.tables:
        print(one_line(name))


@command("market", AT, *OUTPUT)
def views(db: Database, given: Given) -> None:
    """List the views, with their queries"""
    schema = {"name": pl.String, "query": pl.String}
    show([pl.DataFrame(list(db.views.items()), schema, orient="row")], given)


@command("market daily", argument("table", "one table, with each of its partitions", nargs="?"), AT)
def info(db: Database, given: Given) -> None:
    """Show tables, columns, partitions and sizes"""
    if given.table:
        sizes = db[given.table].sizes()
        listing = as_table(sizes.with_columns(_sized(sizes["bytes"]))).rstrip("\n")
        say(f"{_summary(db[given.table])}\n\n{listing}")
        return
    on_disk = sum(path.stat().st_size for path in db.path.rglob("*") if path.is_file())
    kept = db.history()["kept"].sum()
    say(f"{db.path}: version {db.version} ({kept} kept), {_size(on_disk)} on disk")
    for name in db.tables:
        say(f"\n{_summary(db[name])}")
    for name, query in db.views.items():
        say(f"\nView {name!r}: {query}")


def _summary(table: Table) -> str:
    sizes, partitions = table.sizes(), table.partitions
    span = f" in one partition, from {partitions[0]}" if partitions else ""
    if len(partitions) > 1:
        span = (
            f" in {len(partitions):,} partitions, from {partitions[0]} to that of {partitions[-1]}"
        )
    compressed = f"; {count:,} compressed" if (count := int(sizes["compressed"].sum())) else ""
    return f"{table!r}\n  {_size(int(sizes['bytes'].sum()))}{span}{compressed}"


def _sized(counts: pl.Series) -> pl.Series:
    return pl.Series(counts.name, list(map(_size, counts)), pl.String)


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.{min(power, 1)}f} {['B', 'kB', 'MB', 'GB', 'TB'][power]}"


@command("market daily --format csv", TABLE, AT, *OUTPUT)
def sizes(db: Database, given: Given) -> None:
    """List each partition's rows, segments and bytes"""
    show([db[given.table].sizes()], given)


@command("market")
def check(db: Database, _: Given) -> None:
    """Verify every checksum, and name what is damaged"""
    problems = db.check()
    say("\n".join(problems) or "Nothing is damaged.")
    if problems:
        raise StoreError(f"{db.path} is damaged in {len(problems):,} place(s)")


@command("market", *OUTPUT)
def history(db: Database, given: Given) -> None:
    """List the versions"""
    versions = db.history()
    with output_for(given) as output, output.result() as write:
        joined = pl.col("tables").list.join(", ")
        write(versions.with_columns(joined) if output.form == "table" else versions)
