"""Writing and loading. Every run writes a new table, and gives its number of rows."""

import atexit
import datetime as dt
import itertools
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import polars as pl

import splaydb

from .harness import Race, case
from .stores import Stores

_LAYOUT = {"time": "time", "by": "sym", "partition": "day"}
_ARCTIC = ["uv", "run", "--quiet", "--no-project", "--isolated"]
_ARCTIC += ["--with", "arcticdb>=6.28,<7", "--with", "pandas<3", "--with", "pyarrow", "python"]
_names = (f"t{number}" for number in itertools.count())


def _scratch(stores: Stores) -> Path:
    """On the same disk as the other data."""
    folder = Path(tempfile.mkdtemp(dir=stores.folder))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _trades(stores: Stores) -> pl.DataFrame:
    return pl.concat(stores.ticks.frames("trade")).rechunk()


def _arctic(trades: pl.DataFrame, folder: Path, job: str) -> Callable[[], int]:
    @cache
    def worker() -> subprocess.Popen:
        trades.write_parquet(folder / "trades.parquet")
        script = Path(__file__).with_name("arctic_worker.py")
        command = [*_ARCTIC, script, folder / "trades.parquet", (folder / "arctic").resolve()]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run() -> int:
        print(job, file=worker().stdin, flush=True)
        return int(worker().stdout.readline())

    return run


@case
def write(stores: Stores) -> Race:
    """all the trades, from memory"""
    trades, folder = _trades(stores), _scratch(stores)
    db = splaydb.connect(folder / "splaydb")

    @cache
    def source() -> object:
        return trades.to_arrow(compat_level=pl.CompatLevel.oldest())

    def chdb() -> int:
        session, name, rows = stores.chdb("trade"), next(_names), source()  # noqa: F841
        session.query(f"CREATE OR REPLACE TABLE {name} AS trade")
        session.query(f"INSERT INTO {name} SELECT * FROM Python(rows)")
        count = int(str(session.query(f"SELECT count() FROM {name}", "CSV")))
        atexit.register(session.query, f"DROP TABLE {name} SYNC")
        return count

    peers = {"ArcticDB": _arctic(trades, folder, "write"), "chDB": chdb}
    return Race(lambda: db.write(next(_names), trades, **_LAYOUT), peers, writes=True)


@case
def append(stores: Stores) -> Race:
    """1,000 appends of 100 trades"""
    trades, folder = _trades(stores)[:100_000], _scratch(stores)
    db, batches = splaydb.connect(folder / "splaydb"), list(trades.iter_slices(100))

    def ours() -> int:
        name = next(_names)
        return sum(db.write(name, rows, **_LAYOUT) for rows in batches)

    return Race(ours, {"ArcticDB": _arctic(trades, folder, "append")}, writes=True)


def _load(stores: Stores, parses_times: bool) -> Race:
    file = (folder := _scratch(stores)) / "trades.csv"
    _trades(stores).write_csv(file)
    db = splaydb.connect(folder / "splaydb")
    types = {"time": pl.Datetime("ns")} if parses_times else None
    return Race(
        lambda: int(db.load(next(_names), file, **_LAYOUT)),
        {"read_csv": lambda: pl.read_csv(file, schema_overrides=types).height},
        writes=True,
    )


@case
def load(stores: Stores) -> Race:
    """the trades from a CSV file, against only reading it with its times parsed"""
    return _load(stores, parses_times=True)


@case
def load_against_text(stores: Stores) -> Race:
    """the same, against reading it with its times left as text"""
    return _load(stores, parses_times=False)


@case
def many_partitions(stores: Stores) -> Race:
    """connecting and reading one day of 5,000, against one day of 10"""
    folder, first = _scratch(stores), dt.datetime(2000, 1, 1)
    for days in (10, 5000):
        times = pl.datetime_range(
            first, first + dt.timedelta(days), "15m", closed="left", eager=True
        )
        rows = pl.DataFrame({"time": times}).with_columns(sym=pl.lit("A"), price=1.0)
        with splaydb.connect(folder / str(days)) as db:
            db.write("trade", rows, **_LAYOUT)

    def read(days: int) -> list[float]:
        with splaydb.connect(folder / str(days)) as db:
            day = db["trade"].read(start="2000-01-05", end="2000-01-06")
        return day["price"].to_list()

    return Race(lambda: read(5000), {"10 partitions": lambda: read(10)})
