"""The same ticks in each engine's own files. They are made on first use, and kept."""

import shutil
from collections.abc import Callable
from dataclasses import astuple
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

import splaydb

from .ticks import Ticks

if TYPE_CHECKING:
    from chdb.session import Session


class Stores:
    def __init__(self, ticks: Ticks, folder: Path) -> None:
        self.ticks = ticks
        self.folder = folder / "-".join(map(str, astuple(ticks)))
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def _splaydb(self) -> splaydb.Database:
        return splaydb.connect(self.folder / "splaydb")

    @cached_property
    def _duckdb(self) -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(self.folder / "ticks.duckdb")
        connection.execute("SET enable_progress_bar = false")
        return connection

    @cached_property
    def _chdb(self) -> "Session":
        from chdb.session import Session  # It is large, and most cases do without it.

        session = Session(str(self.folder / "chdb"))
        session.query(
            "SET optimize_aggregation_in_order = 1,"
            " output_format_arrow_compression_method = 'none',"
            " output_format_arrow_low_cardinality_as_dictionary = 1"
        )
        return session

    def splaydb(self, table: str) -> splaydb.Database:
        def build() -> None:
            self._splaydb.sql(f"DROP TABLE IF EXISTS {table}")
            for frame in self.ticks.frames(table):
                self._splaydb.write(table, frame, time="time", by="sym", partition="day")

        self._once(f"splaydb-{table}", build)
        return self._splaydb

    def duckdb(self, table: str) -> duckdb.DuckDBPyConnection:
        """Sorted by day, symbol and time, so that its zone maps skip as much as they can."""

        def build() -> None:
            files = sorted(map(str, self.parquet(table).iterdir()))
            self._duckdb.sql(f"CREATE OR REPLACE TABLE {table} AS FROM read_parquet({files})")
            self._duckdb.sql("CHECKPOINT")

        self._once(f"duckdb-{table}", build)
        return self._duckdb

    def chdb(self, table: str) -> "Session":
        """A MergeTree table in one part, ordered by symbol and time, and not compressed."""

        def build() -> None:
            files = self.parquet(table) / "*.parquet"
            types = dict(pl.scan_parquet(files).collect_schema())
            types |= {"time": "DateTime64(9, 'UTC')", "sym": "LowCardinality(String)"}
            columns = ", ".join(f"{name} {kind} CODEC(NONE)" for name, kind in types.items())
            self._chdb.query(
                f"CREATE OR REPLACE TABLE {table} ({columns}) ENGINE MergeTree"
                " ORDER BY (sym, time) SETTINGS old_parts_lifetime = 0"
            )
            self._chdb.query(f"INSERT INTO {table} SELECT * FROM file('{files.resolve()}')")
            self._chdb.query(f"OPTIMIZE TABLE {table} FINAL")

        self._once(f"chdb-{table}", build)
        return self._chdb

    def polars(self, table: str, *columns: str) -> pl.DataFrame:
        """Symbol, time and `columns` in memory, in one chunk, with the symbols as an Enum.

        Every case is faster sorted by symbol and time than by time alone. The frame is not kept,
        so that its memory is free after the case.
        """
        symbols = pl.col("sym").cast(pl.Enum(sorted(self.ticks.names)))
        rows = pl.scan_parquet(self.parquet(table) / "*.parquet").select(symbols, "time", *columns)
        return rows.collect().sort("sym", maintain_order=True).rechunk()

    def polars_as_usual(self, table: str) -> pl.LazyFrame:
        """In memory in the store's order, with the symbols as text."""
        return pl.read_parquet(self.parquet(table) / "*.parquet").rechunk().lazy()

    def polars_by_symbol(self, table: str, *columns: str) -> list[pl.LazyFrame]:
        """That frame as a slice for each symbol, with or without rows, flagged as in time order."""
        frame = self.polars(table, *columns)
        edges = (
            frame["sym"]
            .to_physical()
            .cast(pl.Int64)
            .search_sorted(pl.Series(range(self.ticks.symbols)))
        )
        slices = (frame[start:end] for start, end in pairwise([*edges, frame.height]))
        return [each.with_columns(each["time"].set_sorted()).lazy() for each in slices]

    def parquet(self, table: str) -> Path:
        """A file per day, sorted by symbol and time, in row groups small enough to skip."""
        folder = self.folder / f"parquet-{table}"

        def build() -> None:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for date, frame in zip(self.ticks.dates, self.ticks.frames(table), strict=True):
                ordered: pl.DataFrame = frame.sort("sym", maintain_order=True)
                ordered.write_parquet(folder / f"{date}.parquet", row_group_size=32_768)

        self._once(f"parquet-{table}", build)
        return folder

    def _once(self, name: str, build: Callable[[], None]) -> None:
        done = self.folder / f"{name}.done"
        if not done.exists():
            build()
            done.touch()
