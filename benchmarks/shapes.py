"""The core operations on data of other shapes: `python -m benchmarks.shapes [SHAPE…]`.

A shape has a fifth of `--trades` rows in each table. DuckDB reads its own file, and Polars a frame
in memory with an Enum for a key. Both are sorted by symbol and time, as are the files they write.
Every engine syncs each write to the disk.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import duckdb
import polars as pl
import polars.selectors as cs

import splaydb
from splaydb.partitions.syncing import sync

from .command import milliseconds, read_arguments
from .harness import Race, measure
from .shape_data import REAL_DATA, SHAPES, Shape
from .tick_race import same_rows

_SECONDS_PER_RACE = 0.3
_PRICE, _SIZE = pl.col("price"), pl.col("size")
_BARS = """
    SELECT sym, date_trunc('{}', time) AS bucket, {} AS open, max(price) AS high,
           min(price) AS low, {} AS close, sum(size)::BIGINT AS volume
    FROM trade GROUP BY ALL"""
_ROLLING = """
    SELECT sym, time, avg(price) OVER (PARTITION BY sym ORDER BY time ROWS 19 PRECEDING) AS mean
    FROM trade"""


class Engines:
    """One shape in each engine. The peers load theirs on first use."""

    def __init__(self, shape: Shape, folder: Path) -> None:
        self.shape, self._folder = shape, folder
        self._frames = {"trade": shape.trade, "quote": shape.quote}
        self._is_stored = shape.kept != "in frames"
        self._db, self._duck = splaydb.connect(folder / "db"), duckdb.connect(folder / "duck.db")
        self._duck.execute("SET enable_progress_bar = false")
        self._names = (f"t{number}" for number in itertools.count())
        self._load_duckdb, self.polars = cache(self._load_duckdb_once), cache(self._polars)
        for name, frame in self._frames.items() if self._is_stored else ():
            self._write(name, frame)

    def close(self) -> None:
        self._db.close()
        self._duck.close()

    def _parts(self, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return frame.iter_slices(-(-frame.height // self.shape.writes))

    def _write(self, name: str, frame: pl.DataFrame) -> int:
        write = partial(self._db.write, name, time="time", by="sym", partition=self.shape.partition)
        rows = sum(map(write, self._parts(frame)))
        if self.shape.kept == "compressed":
            self._db[name].compress()
        return rows

    def _write_duckdb(self, name: str, parts: Iterator[pl.DataFrame]) -> int:
        rows = 0
        for part in parts:
            self._duck.register("part", part.to_arrow())
            start = f"INSERT INTO {name}" if rows else f"CREATE TABLE {name} AS"
            rows += self._duck.execute(f"{start} FROM part ORDER BY sym, time").fetchall()[0][0]
        self._duck.execute("CHECKPOINT")
        return rows

    def _write_polars(self, name: str, frame: pl.DataFrame) -> int:
        for number, part in enumerate(self._parts(frame)):
            part, path = part.sort("sym", "time"), self._folder / f"{name}-{number}"
            (part.write_parquet if self.shape.kept == "compressed" else part.write_ipc)(path)
            sync(path)
            sync(self._folder)
        return frame.height

    def _load_duckdb_once(self) -> duckdb.DuckDBPyConnection:
        for name, frame in self._frames.items():
            if self._is_stored:
                self._write_duckdb(name, iter([frame]))
            else:
                self._duck.register(name, frame.to_arrow())
        return self._duck

    def _polars(self, name: str) -> pl.LazyFrame:
        frame = self._frames[name]
        if self.shape.kept == "compressed":
            self._write_polars(name, frame)
            return pl.scan_parquet(self._folder / f"{name}-0")
        if not self._is_stored:
            return frame.lazy()
        symbols = pl.concat(each["sym"] for each in self._frames.values()).unique().sort()
        return frame.cast({"sym": pl.Enum(symbols)}).sort("sym", "time").rechunk().lazy()

    def in_order(self, name: str) -> pl.LazyFrame:
        return self.polars(name) if self._is_stored else self.polars(name).sort("time")

    def race(self, ours: str, polars: Callable[[], pl.LazyFrame], duck: str | None = None) -> Race:
        tables = None if self._is_stored else self._frames
        peers = {
            "DuckDB": lambda: self._load_duckdb().sql(duck or ours).pl(),
            "Polars": lambda: polars().collect(engine="in-memory"),
            "Polars streaming": lambda: polars().collect(engine="streaming"),
        }
        return Race(lambda: self._db.sql(ours, tables=tables), peers, _same_answers)

    def write_race(self) -> Race:
        trade, names = self.shape.trade, self._names
        peers = {
            "DuckDB": lambda: self._write_duckdb(next(names), self._parts(trade)),
            "Polars": lambda: self._write_polars(next(names), trade),
        }
        return Race(lambda: self._write(next(names), trade), peers, writes=True)


def _same_answers(ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
    """Polars sums no values to 0, and keeps a date's month a date."""
    alike = cs.by_name("volume", require_all=False).fill_null(0), cs.date().cast(pl.Datetime)
    same_rows(ours.with_columns(alike), theirs.with_columns(alike), tolerance=1e-9, ordered=False)


def races(engines: Engines) -> dict[str, Race]:
    shape, race = engines.shape, engines.race
    trades, in_order = partial(engines.polars, "trade"), partial(engines.in_order, "trade")
    large, keys = int(shape.trade["size"].quantile(0.97) or 0), shape.join_keys
    bucket = pl.col("time").dt.truncate({"minute": "1m", "day": "1d", "month": "1mo"}[shape.bar])
    ohlc = {"open": _PRICE.first(), "high": _PRICE.max(), "low": _PRICE.min()}
    ohlc |= {"close": _PRICE.last(), "volume": _SIZE.sum()}
    mean = _PRICE.cast(pl.Float64).rolling_mean(20, min_samples=1).over("sym")
    turnover = (_PRICE * _SIZE.cast(pl.Int64)).sum()

    def joined() -> pl.LazyFrame:
        quotes = engines.in_order("quote").select(*keys, "time", quoted="price")
        return in_order().join_asof(quotes, on="time", by=keys, check_sortedness=False)

    return {
        "filter": race(f"FROM trade WHERE size > {large}", lambda: trades().filter(large < _SIZE)),
        "bars": race(
            _BARS.format(shape.bar, "first(price ORDER BY time)", "last(price ORDER BY time)"),
            lambda: in_order().group_by("sym", bucket=bucket).agg(**ohlc),
            _BARS.format(shape.bar, "arg_min_null(price, time)", "arg_max_null(price, time)"),
        ),
        "as-of join": race(
            "SELECT t.*, q.price AS quoted"
            f" FROM trade t ASOF LEFT JOIN quote q USING ({', '.join(keys)}, time)",
            joined,
        ),
        "rolling mean": race(_ROLLING, lambda: in_order().select("sym", "time", mean=mean)),
        "total by key": race(
            "SELECT sym, sum(price * size::BIGINT) AS turnover FROM trade GROUP BY sym",
            lambda: trades().group_by("sym").agg(turnover=turnover),
        ),
        "latest row": race(
            "SELECT DISTINCT ON (sym) * FROM trade ORDER BY sym, time DESC",
            lambda: in_order().group_by("sym").last(),
            "FROM trade SEMI JOIN (SELECT sym, max(time) AS time FROM trade GROUP BY sym)"
            " USING (sym, time)",
        ),
        "write": engines.write_race(),
    }


def _rows(name: str, shape: Shape, folder: Path, only_splaydb: bool) -> Iterator[tuple[float, str]]:
    """Each line of the table, after its ratio."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        closing(Engines(shape, Path(scratch))) as engines,
    ):
        for operation, race in races(engines).items():
            times = measure(race._replace(peers={}) if only_splaydb else race, _SECONDS_PER_RACE)
            ours = times.pop("splaydb")
            ratio = min(times.values(), default=0) / ours
            best = [
                min((t for peer, t in times.items() if peer.startswith(engine)), default=0)
                for engine in ("DuckDB", "Polars")
            ]
            peers = [*map(milliseconds, best), f"{ratio:.2f}"] if times else [""] * 3
            yield ratio, " | ".join([f"| `{name}`", operation, milliseconds(ours), *peers]) + " |"


def main() -> None:
    described = {name: make.__doc__ for name, make in SHAPES.items()}
    names, stores, only_splaydb = read_arguments("benchmarks.shapes", described)
    rows = []
    for name in names:
        if name.startswith("real-") and not REAL_DATA.exists():
            print(f"{name} is skipped: there is no {REAL_DATA}", file=sys.stderr)
            continue
        print(f"{name}: {described[name]}", file=sys.stderr)
        rows += _rows(name, SHAPES[name](stores.ticks.trades // 5), stores.folder, only_splaydb)
    print("| shape | operation | splaydb, ms | DuckDB, ms | Polars, ms | fastest peer ÷ splaydb |")
    print("|---|---|--:|--:|--:|--:|")
    print(*(line for _, line in sorted(rows, key=lambda row: row[0])), sep="\n")


if __name__ == "__main__":
    main()
