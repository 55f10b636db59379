"""The same ticks in each engine's own files. They are made on first use, and kept."""

import shutil
from collections.abc import Callable
from dataclasses import astuple
from functools import cached_property
from pathlib import Path

import duckdb
import polars as pl

import splaydb

from .ticks import Ticks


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
        return duckdb.connect(self.folder / "ticks.duckdb")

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
