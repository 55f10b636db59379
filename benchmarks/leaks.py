"""Run many mixed queries in one process, and print what it holds after each tenth of them.

    python -m benchmarks.leaks [N] [--only KIND]

Caches fill during the first rounds. After that, no column should keep rising, except that each
write adds some 90 Python blocks: small segments and their columns stay loaded, up to 256 MiB each.
"""

import argparse
import contextlib
import datetime as dt
import gc
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil
import pyarrow as pa

import splaydb
from splaydb import Database
from splaydb.sql.native import callbacks

START, ROWS, SYMBOLS = dt.datetime(2024, 1, 1), 20_000, ["A", "B", "C", "a long name of a symbol"]
BY_KEY = "PARTITION BY sym ORDER BY time"


class Held(NamedTuple):
    megabytes: float
    arrow_megabytes: float
    python_blocks: int
    files: int
    maps: int
    threads: int
    # Objects that DuckDB was handed and has not given back.
    callbacks: int


def held() -> Held:
    pl.Series([0])  # Polars lets go of a scan that it cut short only on its next call
    gc.collect()
    pa.default_memory_pool().release_unused()
    process = psutil.Process()
    return Held(
        round(process.memory_info().rss / 2**20, 1),
        round(pa.total_allocated_bytes() / 2**20, 1),
        sys.getallocatedblocks(),
        process.num_fds(),
        sum("splaydb-" in each.path for each in process.memory_maps(grouped=False)),
        threading.active_count(),
        len(callbacks._held),
    )


def ticks(rows: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "time": np.datetime64(START, "us") + np.sort(random.integers(0, 2 * 864 * 10**8, rows)),
            "sym": random.choice(SYMBOLS, rows),
            "price": 100 + random.normal(size=rows).cumsum(),
            "size": random.integers(1, 100, rows),
        }
    )


def market() -> Database:
    db = splaydb.connect(progress=False)
    db.write("trade", ticks(ROWS, 0), time="time", by="sym", partition="day")
    db.write("quote", ticks(ROWS, 1).rename({"price": "bid"}), time="time", by="sym")
    db.write("log", ticks(10, 2), time="time", by="sym")
    return db


def _queries(*texts: str) -> Callable[[Database, int], object]:
    """Each in turn. The number makes it a text that was never seen before."""
    return lambda db, i: db.sql(texts[i % len(texts)].format(i=i, by_key=BY_KEY))


def _failure(db: Database, i: int) -> None:
    texts = [
        f"SELECT missing_{i} FROM trade",
        f"SELEC {i}",
        f"FROM missing_{i}",
        f"SELECT adf(price, lags := -{i + 1} ORDER BY time) FROM trade",
        f"SELECT sym::INTEGER + {i}, lag(price) OVER ({BY_KEY}) FROM trade",
        "SELECT fit_ridge([price], size / 0) FROM trade GROUP BY sym",
        "INSERT INTO log SELECT time, sym, sym, size FROM trade",
    ]
    with contextlib.suppress(splaydb.Error):
        db.sql(texts[i % len(texts)])
        raise AssertionError(f"{texts[i % len(texts)]} did not fail")


def _dropped_stream(db: Database, i: int) -> None:
    query = ["FROM trade", f"SELECT sum(price) OVER ({BY_KEY}), upper(sym) FROM trade"][i % 2]
    next(stream := db.stream(query, rows=100))
    if i % 4 > 1:
        stream.close()  # pyright: ignore[reportAttributeAccessIssue]


def _write(db: Database, i: int) -> None:
    if i % 4 == 0:
        db.write("log", ticks(ROWS // 2, i), mode="overwrite")
    elif i % 4 == 1:
        db.write("log", ticks(10, i))
    else:
        db.sql(["DELETE FROM log WHERE size = 1", "INSERT INTO log FROM log LIMIT 5"][i % 2])
    db.sql("SELECT sum(price) FROM log")


def _on_new_threads(db: Database, i: int) -> None:
    query = f"SELECT sym, max(price) + {i} FROM trade GROUP BY sym"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(db.sql, [query] * 3))


def _other_ways(db: Database, i: int) -> None:
    if i % 16 == 0:
        with splaydb.connect(db.path) as again:
            again.sql("SELECT count(*) FROM trade")
    elif i % 16 == 8:
        with db.duckdb() as connection:
            connection.sql("SELECT vwap(price, size) FROM trade").fetchall()
    elif i % 2:
        db["trade"].scan().filter(pl.col.sym == "A").head(i % 50).collect()
    else:
        db["trade"].read(keys="B", start=START + dt.timedelta(seconds=i))


KINDS: dict[str, Callable[[Database, int], object]] = {
    "repeat": lambda db, _: db.sql("SELECT sym, vwap(price, size) FROM trade GROUP BY sym"),
    "parameters": lambda db, i: db.sql(
        "SELECT count(*) FROM trade WHERE sym = $s AND time > $t",
        {"s": SYMBOLS[i % 4], "t": START + dt.timedelta(seconds=i)},
    ),
    "ticks": _queries(
        "SELECT avg(price - bid) + {i} FROM trade ASOF JOIN quote USING (sym, time)",
        "SELECT avg(price) OVER ({by_key} ROWS {i} PRECEDING) AS c{i} FROM trade",
        "SELECT sym, time_bucket(INTERVAL 1{i} SECOND, time), last(price) FROM trade GROUP BY ALL",
        "SELECT ema(price, span := 2 + {i}) OVER ({by_key}) FROM trade WHERE upper(sym) < 'C'",
    ),
    "series": _queries(
        "SELECT sym, acf(price + {i}, lags := 3 ORDER BY time) FROM trade GROUP BY sym",
        "SELECT sparkline(price, width := 1 + {i} ORDER BY time, sym) FROM trade GROUP BY size % 2",
    ),
    "fits": _queries(
        """WITH m AS (SELECT sym, fit_ridge(struct_pack(x{i} := size), price, alpha := {i}) AS model
                      FROM trade GROUP BY sym)
           SELECT avg(predict(model, struct_pack(x{i} := size))) FROM trade JOIN m USING (sym)""",
        "SELECT fit_kmeans([price], k := 2, restarts := 1, seed := {i}) FROM trade WHERE size < 5",
    ),
    "frames": lambda db, i: db.sql(
        f"SELECT sum(price) OVER ({BY_KEY}) FROM f", tables={"f": ticks(500, i)}
    ),
    "failures": _failure,
    "streams": _dropped_stream,
    "writes": _write,
    "threads": _on_new_threads,
    "others": _other_ways,
}


def run(db: Database, rounds: Iterable[int], kinds: Iterable[str] = KINDS) -> None:
    for i in rounds:
        for kind in kinds:
            KINDS[kind](db, i)
    # A dropped stream's thread ends by itself, soon.
    for thread in threading.enumerate():
        if thread.name == "splaydb stream":
            thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=10_000)
    parser.add_argument("--only", choices=KINDS, action="append")
    given = parser.parse_args()
    kinds = given.only or list(KINDS)
    rounds = -(-given.count // (10 * len(kinds)))
    print(*(f"{name:>16}" for name in ("queries", *Held._fields)))
    with market() as db:
        for tenth in range(1, 11):
            run(db, range((tenth - 1) * rounds, tenth * rounds), kinds)
            print(*(f"{x:>16,}" for x in (tenth * rounds * len(kinds), *held())), flush=True)


if __name__ == "__main__":
    main()
