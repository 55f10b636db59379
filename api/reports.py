"""What the command line prints about a data set."""

from argparse import Namespace

import polars as pl

from ..engine.errors import StoreError
from .database import Database
from .display import as_table, printable
from .table import Table


def info(db: Database, given: Namespace) -> None:
    if given.table:
        sizes = db[given.table].sizes()
        print(
            _summary(db[given.table]),
            as_table(sizes.with_columns(_sized(sizes["bytes"]))),
            sep="\n\n",
            end="",
        )
        return
    on_disk = sum(path.stat().st_size for path in db.path.rglob("*") if path.is_file())
    kept = db.history()["kept"].sum()
    print(printable(f"{db.path}: version {db.version} ({kept} kept), {_size(on_disk)} on disk"))
    for name in db.tables:
        print(f"\n{_summary(db[name])}")
    for name, query in db.views.items():
        print(printable(f"\nView {name!r}: {query}"))


def _summary(table: Table) -> str:
    sizes, partitions = table.sizes(), table.partitions
    span = f" in one partition, from {partitions[0]}" if partitions else ""
    if len(partitions) > 1:
        span = (
            f" in {len(partitions):,} partitions, from {partitions[0]} to that of {partitions[-1]}"
        )
    compressed = f"; {count:,} compressed" if (count := int(sizes["compressed"].sum())) else ""
    return printable(f"{table!r}\n  {_size(int(sizes['bytes'].sum()))}{span}{compressed}")


def _sized(counts: pl.Series) -> pl.Series:
    return pl.Series(counts.name, list(map(_size, counts)), pl.String)


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.{min(power, 1)}f} {['B', 'kB', 'MB', 'GB', 'TB'][power]}"


def check(db: Database, _: Namespace) -> None:
    problems = db.check()
    print(printable("\n".join(problems) or "Nothing is damaged."))
    if problems:
        raise StoreError(f"{db.path} is damaged in {len(problems):,} place(s)")


def history(db: Database, _: Namespace) -> None:
    print(as_table(db.history().with_columns(pl.col("tables").list.join(", "))), end="")
