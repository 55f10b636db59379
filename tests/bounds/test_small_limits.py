"""Tables several times the limit give the answers that they give without one."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import splaydb
from splaydb.engine import budget, limits
from splaydb.partitions.ingest import read_file
from splaydb.sql import collecting
from splaydb.sql.flows import held, running

ROWS, LIMIT = 120_000, 2_000_000
LAYOUT = {"time": "time", "by": "sym", "partition": "day"}
BY_KEY = "OVER (PARTITION BY sym ORDER BY time)"
ADF = "SELECT sym, adf(x, lags := 1 ORDER BY time).statistic, median(x) FROM t GROUP BY sym"
QUERIES = [
    "FROM t",
    "SELECT n, x + 1 FROM t WHERE n % 3 = 0",
    f"SELECT n, ema(x, span := 9) {BY_KEY}, lead(n, 2) {BY_KEY} FROM t",
    "SELECT sym, time_bucket(INTERVAL 1 HOUR, time), last(n ORDER BY time) FROM t GROUP BY ALL",
    "SELECT time_bucket(INTERVAL 1 MINUTE, time), sum(n), arg_max(n, x) FROM t GROUP BY ALL",
    "SELECT t.n, q.n AS m FROM t ASOF LEFT JOIN q ON t.sym = q.sym AND t.time >= q.time",
    "SELECT t.n, q.n AS m FROM t ASOF JOIN q ON t.sym = q.sym AND t.time < q.time",
    # The right side is sorted, filtered or regrouped, so its partitions go in stretches.
    "SELECT t.n, q.n AS m, q.sym FROM t ASOF LEFT JOIN q ON t.time >= q.time WHERE t.n % 4 = 0",
    "SELECT t.n, q.n AS m FROM t ASOF JOIN q ON t.time < q.time WHERE t.sym = '1'",
    """SELECT t.n, q.n AS m FROM t ASOF LEFT JOIN (FROM q WHERE x > 2) q
       ON t.sym = q.sym AND t.time > q.time WHERE t.sym < '12'""",
    """SELECT t.n, q.n AS m FROM t ASOF LEFT JOIN q
       ON t.n % 7 = q.n % 7 AND t.time <= q.time WHERE t.sym = '1'""",
]


def ticks(shape, seed=0):
    """Times repeat, and rows arrive late."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(0, 80_000 * (12 if shape == "days" else 1), ROWS)) // 5 * 5
    keys = rng.integers(0, 40, ROWS) * (rng.random(ROWS) < (0.2 if shape == "one busy key" else 1))
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "ms") + 1000 * (seconds + 5 * rng.poisson(1, ROWS)),
            "sym": pl.Series(keys).cast(pl.String),
            "x": rng.normal(size=ROWS),
            "n": np.arange(ROWS),
        }
    )


def bounded(path=None):
    db = splaydb.connect(path, memory_limit=LIMIT)
    db.sql("SET memory_limit = '200MB'")  # DuckDB cannot work in so little
    return db


@pytest.fixture(scope="module", params=["days", "one day", "one busy key"])
def pair(request):
    with bounded() as small, splaydb.connect() as large:
        # It writes a large partition as a dozen segments that overlap.
        with splaydb.connect(small.path, memory_limit=4 * LIMIT) as writer:
            for seed, name in enumerate("tq"):
                rows = ticks(request.param, seed)
                writer.write(name, rows.iter_slices(7000), **LAYOUT)
                large.write(name, rows, **LAYOUT)
        yield small, large, request.param


def assert_same(small, large, query):
    ours, theirs = pl.concat(small.stream(query)), large.sql(query)
    assert_frame_equal(ours, theirs, check_row_order=query == "FROM t")


@pytest.mark.parametrize("query", QUERIES)
def test_queries_take_few_rows_at_a_time(pair, monkeypatch, query):
    small, large, _ = pair
    sizes, read_batch = [0], running.read_batch

    def reading(*arguments):
        batch = read_batch(*arguments)
        sizes.append(batch.rows * (limits.room() < LIMIT))
        return batch

    monkeypatch.setattr(running, "read_batch", reading)
    assert_same(small, large, query)
    assert max(sizes) < ROWS / 8


def test_series_are_gathered_a_few_keys_at_a_time_or_refused(pair, monkeypatch):
    small, large, shape = pair
    if shape == "one busy key":
        with pytest.raises(splaydb.DataError, match=r"one group would need 2\.2 MiB.*memory_limit"):
            small.sql(ADF)
        return
    sizes, merged = [], held.merged
    monkeypatch.setattr(held, "merged", lambda x: sizes.append((y := merged(x)).rows) or y)
    found = small.sql(f"{ADF} ORDER BY sym")
    assert 0 < 8 * 3 * small.budget.threads * max(sizes) < LIMIT / 2
    assert_frame_equal(found, large.sql(ADF, kernels=False).sort("sym"))
    assert_same(small, large, f"SELECT count(*), max(m) FROM ({ADF}) AS s(sym, a, m)")


def test_compressed_partitions(tmp_path):
    with splaydb.connect(tmp_path) as large, bounded(tmp_path) as small:
        large.write("t", ticks("days"), **LAYOUT)
        large["t"].compress()
        assert_same(small, large, ADF)


def test_a_result_that_cannot_fit_is_refused(pair):
    small = pair[0]
    for query in ["FROM t", "FROM range(100_000_000_000)", QUERIES[2]]:
        with pytest.raises(splaydb.DataError, match=r"memory_limit.*stream.*COPY.*CREATE TABLE"):
            small.sql(query)
    assert small.sql("SELECT count(*) FROM t").item() == ROWS


def test_without_a_limit_a_result_is_stopped_before_the_machine_is_full(db, monkeypatch):
    monkeypatch.setattr(collecting, "private_memory", lambda: db.budget.memory)
    with pytest.raises(splaydb.DataError, match=r"machine's memory.*stream"):
        db.sql("FROM range(100_000_000_000) WHERE hash(range) % 1000 = 0")


def test_changes_to_a_partition_larger_than_the_limit():
    rows = ticks("one busy key")
    with bounded() as small, splaydb.connect() as large:
        for db in (small, large):
            db.write("t", rows, **LAYOUT)
        with pytest.raises(splaydb.DataError, match=r"merging a partition.*would need"):
            small["t"].compact()
        for change in [
            lambda db: db.sql("UPDATE t SET n = n + 0.5 * (n > 100000)::INT WHERE x > -1").item(),
            lambda db: db.sql("DELETE FROM t WHERE x BETWEEN 0 AND 1").item(),
            lambda db: db["t"].delete(start="2024-01-01 05:00", end="2024-01-01 19:00"),
        ]:
            assert change(small) == change(large) > 10_000
            assert_same(small, large, "FROM t")
        assert_frame_equal(small["t"].scan().collect(), large["t"].read())


@pytest.mark.parametrize(
    "source",
    [
        lambda rows: rows.iter_slices(2),
        lambda rows: [rows[:1], rows[1:].to_arrow()],
        lambda rows: rows.lazy(),
        lambda rows: pa.RecordBatchReader.from_stream(rows),
    ],
)
def test_writing_in_parts(db, source):
    rows = pl.DataFrame({"a": [1, 2, 3], "b": ["x", None, "z"]})
    assert (db.write("t", source(rows)), db.version) == (3, 1)
    assert_frame_equal(db["t"].read(), rows)


def test_parts_that_fail_or_never_come_change_nothing(db):
    def failing():
        yield {"a": [2]}
        raise KeyError("the user's own")

    db.write("t", pl.LazyFrame(schema={"a": pl.Int64}))
    with pytest.raises(KeyError):
        db.write("t", failing())
    with pytest.raises(splaydb.DataError, match="no frames"):
        db.write("t", iter([]), mode="overwrite")
    assert (db.write("t", iter([])), db.version, db["t"].columns) == (0, 1, ["a"])


def test_without_a_limit_what_fits_the_machine_is_not_refused(monkeypatch):
    """Each needs more than half of this machine."""
    rows, tiny = ticks("one day").with_columns(sym=pl.lit("A")), budget.machine()._replace
    with splaydb.connect() as db:
        db.write("t", rows, **LAYOUT)
        for memory, query in [
            (4_000_000, "SELECT median(x), adf(x ORDER BY time) FROM t GROUP BY sym"),
            (3_000_000, f"SELECT n + 1, ema(x, span := 9) {BY_KEY} FROM t"),
            (12_000_000, "SELECT fit_kmedians([x], k := 2, restarts := 1) FROM t"),
        ]:
            expected = db.sql(query)
            with monkeypatch.context() as patch:
                for name in ("machine", "budget"):
                    patch.setattr(limits, name, lambda memory=memory: tiny(memory=memory))
                # Each text is new, since a plan is made for one budget.
                assert db.sql(query.replace(" ", "  ")).equals(expected)
                patch.setattr(limits, "budget", lambda memory=memory: tiny(memory=memory - 1))
                with pytest.raises(splaydb.DataError, match="half of memory_limit"):
                    db.sql(query.replace(" ", "   "))


def test_a_load_hands_on_parts_that_fit(tmp_path):
    ticks("one day").write_parquet(path := tmp_path / "ticks.parquet")
    with bounded() as db, db.budget.applied():
        sizes = [frame.height for frame, _ in read_file(path, time="time", by="sym")]
    assert sum(sizes) == ROWS and 40 * max(sizes) < LIMIT / 8
