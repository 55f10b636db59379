import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import every_type, in_store_order, ticks
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import splaydb

NOON = dt.datetime(2024, 1, 2, 12)


def files(db):
    return sorted(str(path.relative_to(db.path)) for path in db.path.rglob("*.arrow"))


@pytest.mark.parametrize("repeats", [1, 5000])
def test_every_type_survives_reopening(db, repeats):
    frame = every_type(repeats).with_columns(
        pl.col("zoned_ns").dt.convert_time_zone("Asia/Tokyo"),
        fine=pl.duration(nanoseconds=pl.col("int16"), time_unit="ns"),
    )
    db.write("t", frame)
    db.write("t", frame.head(3))
    with splaydb.connect(db.path) as again:
        assert_frame_equal(again["t"].read(), pl.concat([frame, frame.head(3)]))


def test_the_layout_is_partition_table_column_and_any_arrow_reader_opens_it(db):
    frame = ticks(50, days=2, keys=("B", None, "A"))
    db.write("trade", frame, time="time", by="sym", partition="day")
    db.write("sectors", {"sector": ["x"]})
    assert [name for name in files(db) if "/trade/" not in name] == ["sectors/sector.3.arrow"]
    folder = db.path / "2024-01-03" / "trade"
    columns = [pl.read_ipc(next(folder.glob(f"{name}.*"))) for name in frame.columns]
    expected = in_store_order(frame).filter(pl.col("time").dt.day() == 3)
    assert_frame_equal(pl.concat(columns, how="horizontal").cast({"sym": pl.String}), expected)


@pytest.mark.parametrize(
    ("partition", "starts"),
    [
        ("day", ["1969-12-31", "2023-12-31", "2024-01-31", "2024-02-01"]),
        ("month", ["1969-12-01", "2023-12-01", "2024-01-01", "2024-02-01"]),
        ("year", ["1969-01-01", "2023-01-01", "2024-01-01"]),
        ("none", []),
    ],
)
def test_partitions(db, partition, starts):
    times = ["2024-02-01", "2023-12-31T23:59:59.999999999", "1969-12-31T23:59", "2024-01-31"]
    db.write("t", {"t": np.array(times, "M8[ns]")}, time="t", partition=partition)
    assert list(map(str, db["t"].partitions)) == starts
    assert db["t"].read()["t"].is_sorted()


@pytest.mark.parametrize(("step", "period"), [("100ms", "day"), ("20s", "month"), ("1d", "year")])
def test_the_period_follows_the_density(db, step, period):
    times = pd.date_range("2024-01-01", periods=100, freq=pd.Timedelta(step.replace("d", "D")))
    db.write("t", {"t": times.to_numpy()}, time="t")
    assert db["t"].partition == period


@settings(max_examples=40)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 2, 7, 40, 300]), min_size=1, max_size=7),
    keys=st.sampled_from([("A",), ("b", "B", "", None, "é"), (10, 9, -1, None)]),
    ordered=st.booleans(),
)
def test_appends_fall_in_order_of_key_time_and_arrival(sizes, keys, ordered):
    frame = ticks(sum(sizes), seed=len(sizes), keys=keys)
    frame = frame.sort("time", maintain_order=True) if ordered else frame
    with splaydb.connect() as db:
        for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
            db.write("t", frame.slice(start, size), time="time", by="sym", partition="day")
        assert_frame_equal(db["t"].read(), in_store_order(frame))


def test_many_small_appends_stay_in_few_segments(db):
    for v in range(1, 2001):
        db.write("t", {"t": [v], "v": [v]}, time="t")
    assert db["t"].read()["v"].to_list() == list(range(1, 2001))
    assert len(files(db)) == 2
    with db._store().snapshot() as snapshot:
        assert len(snapshot.table("t").segments()) <= 11


@pytest.mark.parametrize("first", [0, 1])
def test_an_untyped_null_batch_keeps_the_column_integer(db, first):
    batches = [[5, 6], [None, None], [], [7]]
    batches = [batches[first], batches[1 - first], *batches[2:]]
    for batch in batches:
        db.write("t", {"size": batch})
    assert_frame_equal(db["t"].read(), pl.DataFrame({"size": [v for b in batches for v in b]}))
    assert db.sql("SELECT avg(size) FROM t").item() == 6


def test_columns_widen_and_arrive_late(db):
    db.write("t", {"d": [dt.date(2024, 1, 1)] * 2, "price": [1, 2]}, time="d", partition="day")
    db.write("t", {"new": ["x"], "PRICE": [2.75], "d": [dt.date(2024, 1, 2)]})
    assert db["t"].read(columns=["price", "new"]).rows() == [(1, None), (2, None), (2.75, "x")]
    assert db.sql("SELECT sum(price), count(new) FROM t").row(0) == (5.75, 1)


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        (pl.Series([1], dtype=pl.Int8), [300]),
        (pl.Series([0.5], dtype=pl.Float32), [0.1]),
        (pl.Series([Decimal("1.5")]), [Decimal("1.255")]),
        ([[1]], [[2.5, None]]),
        ([[]], [["a"]]),
        ([{"a": 1}], [{"a": 2.5}]),
        ([{"a": 1, "b": 2}], [{"b": 3, "a": 4}]),
        ([{"a": 1, "b": 2}], [{"b": 3}]),
        ([{"a": 1}], [{"a": 2, "b": "x"}]),
        (np.array([1], "M8[us]"), np.array([1001], "M8[ns]")),
    ],
)
def test_widening_changes_no_value(db, stored, given):
    frames = [pl.DataFrame({"x": values}) for values in (stored, given)]
    db.write("t", pl.concat([frames[0]] * 5))
    db.write("t", frames[1])
    expected = pl.concat([*[frames[0]] * 5, frames[1]], how="vertical_relaxed")
    if isinstance(stored, np.ndarray):
        expected = pl.DataFrame({"x": np.array([1000] * 5 + [1001], "M8[ns]")})
    assert_frame_equal(db["t"].read(), expected, check_dtypes=False, check_exact=True)
    assert_frame_equal(db.sql("FROM t"), db["t"].read())


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ([1], ["1"]),
        (["a"], [1]),
        ([True], [1]),
        ([2**53 + 1], [0.5]),
        ([0.5], [2**53 + 1]),
        ([-1], pl.Series([2**64 - 1], dtype=pl.UInt64)),
        ([dt.date(2024, 1, 1)], [1]),
        ([[1]], [["a"]]),
        ([{"a": 2**53 + 1}], [{"a": 0.5}]),
        ([{"a": 1}], [{"A": 1}]),
        (np.array(["9999-01-01"], "M8[us]"), np.array([1], "M8[ns]")),
    ],
)
def test_an_append_that_would_change_a_value_is_refused(db, stored, given):
    db.write("t", {"x": stored})
    with pytest.raises(splaydb.DataError, match="column 'x' holds"):
        db.write("t", {"x": given})
    assert_frame_equal(db["t"].read(), pl.DataFrame({"x": stored}))


def test_time_zones(db):
    def at(text, zone):
        return {"t": pl.Series([text]).str.to_datetime().dt.replace_time_zone(zone)}

    db.write("t", at("2025-01-13 12:00", "UTC"), time="t", partition="day")
    db.write("t", at("2025-01-15 08:00", "Asia/Tokyo"))
    with pytest.raises(splaydb.DataError, match="name the zone with timezone"):
        db.write("t", at("2025-01-15 20:00", None))
    db.write("t", at("2025-01-15 20:00", None), timezone="America/New_York")
    shown = db["t"].read()["t"].dt.to_string("%d %H %Z").to_list()
    assert shown == ["13 12 UTC", "14 23 UTC", "16 01 UTC"]
    assert [day.day for day in db["t"].partitions] == [13, 14, 16]

    layout = {"time": "t", "partition": "day", "timezone": "America/New_York"}
    db.write("local", at("2025-01-15 23:00", None), **layout)
    assert db["local"].partitions == [dt.date(2025, 1, 15)]
    with pytest.raises(splaydb.DataError, match="2025-11-02 01:30:00 happens twice or never"):
        db.write("local", at("2025-11-02 01:30", None), **layout)


def test_pandas_offsets_and_missing_values(db):
    frame = pd.DataFrame({"t": pd.to_datetime(["2024-01-02T09:15+05:30", None]), 0: [1.5, np.nan]})
    db.write("t", frame.assign(s=["a", None], o=pd.Series([NOON, None], dtype=object)))
    instant = dt.datetime(2024, 1, 2, 3, 45, tzinfo=dt.UTC)
    assert db["t"].read().rows() == [(instant, 1.5, "a", NOON), (None,) * 4]


@pytest.mark.parametrize(
    "values",
    [[1, 2.5, None], [[1, 2], [2.5]], [{"a": 1}, {"a": 0.5}], [Decimal("1.5"), Decimal("1.255")]],
)
def test_a_list_is_typed_by_all_its_values(db, values):
    db.write("t", {"x": values})
    assert db["t"].read()["x"].to_list() == values


def test_a_list_of_pandas_times_keeps_its_nanoseconds(db):
    db.write("t", {"x": [pd.Timestamp(1000), pd.Timestamp(1001)]})
    assert db["t"].read()["x"].to_physical().to_list() == [1000, 1001]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([pd.Timestamp(NOON), pd.NaT], [NOON, None]),
        (np.array([NOON, None], "M8[s]"), [NOON, None]),
        (np.array([1, None], object), [1, None]),
        (pd.Series(["a", np.nan], dtype=object), ["a", None]),
        (pd.to_datetime(["2024-01-02T17:30+05:30"]), [NOON.replace(tzinfo=dt.UTC)]),
    ],
)
def test_arrays_that_polars_would_refuse(db, values, expected):
    db.write("t", {"x": values})
    assert db["t"].read()["x"].to_list() == expected


def test_a_key_that_is_still_all_null(db):
    db.write("t", {"k": [None], "v": [1]}, by="k")
    assert db.sql("FROM t").rows() == db["t"].read().rows() == [(None, 1)]
    db.write("t", {"k": ["a"], "v": [2]})
    assert db.sql("FROM t").rows() == [("a", 2), (None, 1)]


def test_awkward_keys(db):
    keys = ["NA", "BRK.B", "brk.b", "", "null", None]
    db.write("t", {"sym": keys, "v": [1, 2, 4, 8, 16, 32]}, by="sym")
    with splaydb.connect(db.path) as again:
        again.write("t", {"sym": pl.Series(["ZZ", "NA"], dtype=pl.Categorical), "v": [64, 128]})
    sums = dict(zip([*keys, "ZZ"], [129, 2, 4, 8, 16, 32, 64], strict=True))
    assert dict(db.sql("SELECT sym, sum(v) FROM t GROUP BY sym").rows()) == sums
    for key, total in sums.items():
        assert db["t"].read(keys=[key])["v"].sum() == total
        assert (
            db.sql("SELECT sum(v) FROM t WHERE sym IS NOT DISTINCT FROM ?", [key]).item() == total
        )


def test_awkward_names_stay_inside_the_data_set(db):
    names = ["bid.px", "bid_px", "p/l", "order", "größe", "..", "../../up", "nul", "2024", 'a"; b']
    names += ["^x.*$", "*", "x" * 300, "catalog.sqlite"]
    frame = pl.DataFrame({name: [i] for i, name in enumerate(names)})
    for name in names:
        db.write(name, frame, time="*", by="^x.*$")
        quoted = name.replace('"', '""')
        assert db[name].read().to_dict(as_series=False) == frame.to_dict(as_series=False)
        assert db.sql(f'FROM "{quoted}"').to_dict(as_series=False) == frame.to_dict(as_series=False)
    assert list(db.path.parent.iterdir()) == [db.path]
    assert len({name.lower() for name in files(db)}) == len(names) ** 2


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.lazy(),
        lambda f: f.to_arrow(),
        lambda f: f.to_arrow().to_reader(),
        lambda f: f.to_pandas(),
        lambda f: f.to_pandas().set_index("time"),
        lambda f: f.to_pandas().set_index("time", drop=False),
        lambda f: f.to_pandas().set_index("time").rename_axis(None),
        lambda f: f.to_pandas().set_index(["time", "sym"]),
        lambda f: {series.name: series.to_numpy() for series in f},
        lambda f: pa.table(f.cast({"sym": pl.Categorical})),
    ],
)
def test_any_kind_of_frame(db, convert):
    assert db.write("t", convert(ticks(20)), time="time", by="sym", partition="day") == 20
    assert_frame_equal(db["t"].read(), in_store_order(ticks(20)))


def test_overwrite_keeps_the_layout_and_frees_the_files(db):
    db.write("t", ticks(90), time="time", by="sym", partition="day")
    db.write("t", ticks(5, days=1), mode="overwrite")
    assert_frame_equal(db["t"].read(), in_store_order(ticks(5, days=1)))
    db.vacuum()
    assert [path.name for path in db.path.iterdir() if path.is_dir()] == ["2024-01-02"]
    assert len(files(db)) == 5


@pytest.mark.parametrize(
    ("table", "frame", "options", "message"),
    [
        ("new", ticks(3), {"time": "tme"}, "no column 'tme' to use as time. Did you mean 'time'"),
        ("new", ticks(3), {"time": "time", "partition": "week"}, "partition must be"),
        ("new", ticks(3), {"partition": "day"}, "needs a time column"),
        ("new", ticks(3), {"time": "n", "partition": "day"}, "needs dates or timestamps"),
        ("new", ticks(3), {"time": "sym"}, "must hold dates, times or integers"),
        ("new", ticks(3), {"by": "price"}, "must hold text or integers"),
        ("new", ticks(3), {"by": ["sym", "n"]}, "the name of one column"),
        ("new", ticks(3), {"timezone": "Mars"}, "not a time zone"),
        ("new", ticks(3), {"mode": "merge"}, "mode must be"),
        ("new", {"t": [1, None]}, {"time": "t"}, "row 2 has no value"),
        ("new", {"x": [1], "X": [2]}, {}, "cannot tell column 'X' from 'x'"),
        ("new", {"x": [1], "y": [1, 2]}, {}, "cannot read these rows"),
        ("new", {"x": [object()]}, {}, "cannot be stored"),
        ("new", pd.DataFrame({"a": [1, "x"]}), {}, "cannot read column 'a'"),
        ("new", {"t": [NOON, NOON.replace(tzinfo=dt.UTC)]}, {}, "with and without a zone"),
        ("new", {"t": [NOON.date(), NOON]}, {}, "mixes dates with datetimes"),
        ("new", {"x": [0.5, 2**53 + 1]}, {}, "cannot read column 'x'"),
        ("new", pd.Series([1.0]), {}, "expected a Polars"),
        ("new", pd.DataFrame({"a": [1]}, pd.Index([2], name="a")), {}, "index and the column"),
        ("new", {"t": pl.Series([2**31 - 1]).cast(pl.Date)}, {"time": "t"}, "years 1 to 9999"),
        ("new", {"s": [{"": 1}]}, {}, "needs a name"),
        ("new", {"t": [NOON.date(), 5]}, {}, "times with other values"),
        ("new", {"t": [[NOON.date()], [NOON]]}, {}, "mixes dates with datetimes"),
        ("new", {"t": [[pd.Timestamp(1)]]}, {}, "nanoseconds inside lists"),
        ("new", {"t": [[pd.Timedelta(1)]]}, {}, "nanoseconds inside lists"),
        ("new", {"s": [{"t": NOON.date()}, {"t": NOON}]}, {}, "mixes dates with datetimes"),
        ("new", {"s": [[{"a": {"t": pd.Timestamp(1)}}]]}, {}, "nanoseconds inside structs"),
        ("new", {"t": [dt.time(1, tzinfo=dt.UTC)]}, {}, "cannot have a zone"),
        ("new", [1, 2], {}, "expected a Polars"),
        ("new", {}, {}, "at least one column"),
        ("", ticks(3), {}, "needs a name"),
        ("old", ticks(3), {"by": "n"}, "has by='sym', not 'n'"),
        ("old", ticks(3).drop("sym"), {}, "lack the column 'sym'"),
        ("old", {"x": [1]}, {"mode": "overwrite"}, "no column 'time'"),
    ],
)
def test_a_bad_write_is_named_and_leaves_nothing(db, table, frame, options, message):
    db.write("old", ticks(9), time="time", by="sym")
    before = files(db)
    with pytest.raises(splaydb.Error, match=message):
        db.write(table, frame, **options)
    assert (db.tables, files(db), len(db["old"])) == (["old"], before, 9)


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([pd.Timedelta(1500), pd.NaT], [1500, None]),
        ([dt.timedelta(seconds=1), pd.Timedelta(1500)], [10**9, 1500]),
        (np.array([1, 2], "M8[10ms]"), [10, 20]),
        (np.array([1, 2], "m8[15m]"), [900_000, 1_800_000]),
    ],
)
def test_times_keep_their_values_in_any_unit(db, values, ticks):
    db.write("t", {"t": values})
    assert db["t"].read()["t"].to_physical().to_list() == ticks


@pytest.mark.parametrize("column", [iter, lambda values: dict(enumerate(values)).values()])
def test_an_integer_is_not_rounded_in_a_column_that_is_no_list(db, column):
    with pytest.raises(splaydb.DataError, match="9007199254740993"):
        db.write("t", {"x": column([0.5, 2**53 + 1])})
