"""What must hold for each test of stationarity and each measure of dependence."""

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb import series

NAMES = """acf acf_bands adf ccf coint dominant_period half_life hurst kpss ljung_box ndiffs pacf
    pacf_bands phillips_perron stationarity variance_ratio""".split()  # noqa: SIM905


def arguments(function, n=400, seed=0):
    walks = np.random.default_rng(seed).normal(size=(len(function.arguments), n)).cumsum(axis=1)
    return np.round(walks * 1024) / 1024


def plain(result):
    """A flat list of numbers and texts, from the form that either Python or SQL gives."""
    if isinstance(result, pl.DataFrame):
        result = result.rows()
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple | np.ndarray):
        return [leaf for member in result for leaf in plain(member)]
    return [None if result != result else result]


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e200, lambda x: x * -1e-200])
@pytest.mark.parametrize("name", NAMES)
def test_it_ignores_offset_and_scale(name, change):
    function = getattr(series, name)
    given = arguments(function)
    given[0, 100] = np.nan
    found, expected = function(*change(given)), function(*given)
    if name == "coint":
        found = found._replace(intercept=expected.intercept)
    for ours, theirs in zip(plain(found), plain(expected), strict=True):
        assert ours == (pytest.approx(theirs, rel=1e-9) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("name", NAMES)
def test_it_drops_null_ends_and_has_no_answer_without_a_series(name):
    function = getattr(series, name)
    given = arguments(function)
    many = [[[None, *x, None], [], [1], [None] * 50, [*x, np.inf], [0.1] * 99] for x in given]
    found = function.each(*many)
    assert plain(found[0]) == plain(function(*given))
    assert found[1:] == [None] * 4 + [0 if name == "ndiffs" else None]


@pytest.fixture(scope="module")
def market():
    rows = pl.concat(
        pl.DataFrame(dict(zip("xy", arguments(series.ccf, n, n), strict=True)))
        .with_columns(sym=pl.lit(f"S{n:03}"), t=pl.int_range(n))
        .with_columns(pl.when(pl.col("t") != 77).then("x"))
        .with_columns(t=pl.date(2024, 1, 1) + pl.duration(days="t"))
        for n in (1, 90, 130)
    )
    with splaydb.connect() as db:
        db.write("market", rows, time="t", by="sym", partition="month")
        yield db, rows


@pytest.mark.parametrize("name", NAMES)
def test_sql_gives_what_python_does_by_group_and_over_a_frame(name, market):
    function, (db, rows) = getattr(series, name), market
    columns = ["x", "y"][: len(function.arguments)]
    call, keys = f"{name}({', '.join(columns)}", rows.partition_by("sym")
    frames = [key[max(row - 59, 0) : row + 1] for key in keys for row in range(len(key))]
    window = "OVER (PARTITION BY sym ORDER BY t ROWS 59 PRECEDING)"
    for query, parts in [
        (f"SELECT {call} ORDER BY t) FROM market GROUP BY sym ORDER BY sym", keys),
        (f"SELECT {call}) {window} FROM market ORDER BY sym, t", frames),
    ]:
        expected = function.each(*([part[column] for part in parts] for column in columns))
        assert expected[-1] is not None
        assert plain(db.sql(query).to_series().to_list()) == plain(expected)


def test_frac_diff_reaches_back_across_partitions(market):
    db, rows = market
    found = db.sql("""
        SELECT frac_diff(y, d := 0.4, n := 45) OVER (PARTITION BY sym ORDER BY t)
        FROM market ORDER BY sym, t""")
    expected = [series.frac_diff(key["y"], d=0.4, n=45) for key in rows.partition_by("sym")]
    np.testing.assert_array_equal(found.to_series().to_numpy(), np.concatenate(expected))
