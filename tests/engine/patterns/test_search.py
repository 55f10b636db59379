import datetime as dt

import naive_patterns as naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import daily_prices
from hypothesis import given
from hypothesis import strategies as st
from naive_patterns import walk
from scipy import stats

import splaydb
from splaydb.series import lagged, pattern_forecast, similar_windows


@given(
    st.integers(0, 999), st.integers(3, 40), st.integers(1, 30), st.integers(0, 60), st.booleans()
)
def test_matches_are_the_nearest_windows_that_lie_apart(seed, length, k, exclusion, has_nulls):
    x, pattern = walk(200 + seed, seed), walk(length, seed + 1)
    if has_nulls:
        x[[0, 50, 51, 130]], x[90] = np.nan, np.inf
    expected = naive.distances(x, pattern)
    found = similar_windows(x, pattern=pattern, k=k, exclusion=exclusion)
    assert found["start_row"].to_list() == naive.lowest(expected, k, exclusion)
    np.testing.assert_allclose(found["distance"], expected[found["start_row"]], atol=1e-11)


def test_the_pattern_is_by_default_the_latest_window_which_no_match_overlaps():
    x = walk(3000)
    expected = naive.lowest(naive.distances(x[:-25], x[-25:]), 10, 24)
    assert similar_windows(x, length=25)["start_row"].to_list() == expected
    assert similar_windows([*x, None, None], length=25)["start_row"].to_list() == expected
    with pytest.raises(splaydb.DataError, match="latest window holds a NULL"):
        similar_windows([*x, None, 1], length=25)


def test_real_prices_are_searched_across_keys(data):
    prices = daily_prices(data)
    pattern, keys = prices["KO"][-30:], np.repeat(list(prices), list(map(len, prices.values())))
    found = similar_windows(np.concatenate(list(prices.values())), by=keys, pattern=pattern, k=40)
    expected = sorted(
        (each[row], key, row)
        for key, each in ((key, naive.distances(x, pattern)) for key, x in prices.items())
        for row in naive.lowest(each, 40, 29)
    )
    assert found.select("key", "start_row").rows() == [each[1:] for each in expected[:40]]


def test_copies_are_at_distance_zero_also_where_threads_split_a_long_series():
    x, pattern = walk(200_000), walk(30, 1)
    starts = [0, 500, 49_990, 99_999, 149_971, len(x) - 30]
    for i, start in enumerate(starts):
        x[start : start + 30] = 7 * i + (i + 1) * pattern
    found = similar_windows(x, pattern=pattern, k=100, max_distance=0)
    assert sorted(found["start_row"]) == starts
    assert found["distance"].max() < 1e-12
    assert similar_windows(walk(99), pattern=pattern, max_distance=0.01).is_empty()


@pytest.mark.parametrize("spike", [1e9, -1e15, 1e250])
def test_a_spike_leaves_later_windows_exact(spike):
    x, pattern = walk(1500), walk(20, 1)
    x[[10, 700]] = spike
    found = similar_windows(x, pattern=pattern, k=10**6, exclusion=0).sort("start_row")
    np.testing.assert_allclose(found["distance"], naive.distances(x, pattern), atol=1e-11)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200), (-1e9, 3)])
def test_level_and_scale_change_nothing(shift, scale):
    x = np.round(walk(2000) * 1024) / 1024
    plain, moved = similar_windows(x, length=30), similar_windows(x * scale + shift, length=30)
    np.testing.assert_allclose(moved, plain, rtol=1e-11)
    plain, moved = (pattern_forecast(y, length=30, horizon=3) for y in (x, x * scale + shift))
    np.testing.assert_allclose((moved["value"] - shift) / scale, plain["value"], atol=1e-6)
    np.testing.assert_allclose(moved["spread"] / scale, plain["spread"], rtol=1e-11)


def test_keys_may_be_interleaved_and_no_window_spans_two():
    series = {"b": walk(300, 1), "a": walk(300, 2), None: walk(300, 3), "c": walk(300, 4)}
    days = np.datetime64("2020-01-01") + np.arange(300)
    rows = pl.DataFrame({"key": list(series) * 300, "day": days.repeat(4)})
    x, pattern = np.column_stack(list(series.values())).ravel(), walk(12)
    found = similar_windows(x, by=rows["key"], time=rows["day"], pattern=pattern, k=1000)
    assert found["distance"].is_sorted()
    for key, values in series.items():
        own = found.filter(pl.col("key").eq_missing(key))
        starts = naive.lowest(naive.distances(values, pattern), 1000, 11)
        assert own["start_row"].to_list() == starts
        assert own["start_time"].to_list() == days[starts].tolist()
        assert own["end_time"].to_list() == (days[starts] + 11).tolist()


@pytest.mark.parametrize("horizon", [1, 5, 40])
def test_a_forecast_is_the_mean_of_what_followed(horizon):
    x = walk(1500)
    x[np.random.default_rng(0).integers(0, 1400, 12)] = np.nan
    paths = naive.paths(x, 10, horizon, 15)
    mean, spread = paths.mean(axis=0), paths.std(axis=0, ddof=1)
    interval = stats.t.interval(0.8, 14, mean, spread * np.sqrt(16 / 15))
    found = pattern_forecast(x, length=10, horizon=horizon, k=15, level=0.8)
    expected = [np.arange(horizon) + 1, mean, *interval, spread, np.full(horizon, 15)]
    np.testing.assert_allclose(found, np.transpose(expected), rtol=1e-11)


def test_a_forecast_continues_a_growing_wave_and_a_flat_line():
    steps = np.arange(410)
    wave = 100 + 1.005**steps * np.sin(steps * np.pi / 10)
    found = pattern_forecast(wave[:400], length=20, horizon=10, k=3)
    np.testing.assert_allclose(found["value"], wave[400:], atol=1e-9)
    assert pattern_forecast([3.3] * 50, length=5).row(0) == (1, 3.3, 3.3, 3.3, 0, 9)
    assert pattern_forecast(wave, length=5, k=1).row(0)[2:] == (None, None, None, 1)


def test_the_intervals_cover_random_walks_about_as_often_as_they_say():
    walks = [walk(600, seed) for seed in range(500)]
    found = pl.concat(pattern_forecast.each([x[:-1] for x in walks], length=20, level=0.9))
    actual = pl.Series([x[-1] for x in walks])
    assert 0.85 < ((found["lower"] < actual) & (actual < found["upper"])).mean() < 0.95


def test_what_other_keys_do_later_is_never_used():
    own, other = walk(300), walk(500, 1)
    # This match ends in time, but what follows it does not.
    other[279:299] = own[-20:]
    named = {"by": ["own"] * 300 + ["other"] * 500, "time": [*range(300), *range(500)]}
    named |= {"pattern_of": "own", "length": 20}
    x = np.concatenate([own, other])
    changed = np.concatenate([own, other[:300], np.tile(own[-20:], 10)])
    matches = similar_windows(changed, **named)
    assert matches.equals(similar_windows(x, **named))
    assert matches.row(0)[:4] == ("other", 279, 298, 279)
    assert pattern_forecast(x, horizon=2, **named).equals(
        pattern_forecast(changed, horizon=2, **named)
    )
    followed = pattern_forecast(x, horizon=1, k=1, **named)["value"]
    assert followed.item() == pytest.approx(other[299])


def test_times_keep_their_type():
    times = pd.date_range("2024-03-30", periods=100, freq="h", tz="Europe/Paris")
    row = similar_windows(pd.Series(walk(100)), length=5, time=times.to_series()).row(0, named=True)
    assert row["start_time"] == times[row["start_row"]]
    assert row["end_time"].tzinfo.key == "Europe/Paris"
    assert row["end_time"].timestamp() - row["start_time"].timestamp() == 4 * 3600


def test_each_gives_none_for_a_series_that_is_too_short():
    found = similar_windows.each([[], walk(50), [1, 2], walk(60, 1)], pattern=[1, 3, 2])
    assert [each is None for each in found] == [True, False, True, False]
    assert found[3].equals(similar_windows(walk(60, 1), pattern=[1, 3, 2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a pattern, or the length"),
        ({"length": 2}, "length must be"),
        ({"length": 10**9}, "too short"),
        ({"pattern": [1, 2]}, "3 values or more"),
        ({"pattern": [1, np.nan, 2]}, "each a finite number"),
        ({"pattern": [1, 2, 3], "length": 4}, "no other length"),
        ({"length": 3, "pattern_of": "a"}, "needs the keys"),
        ({"length": 3, "by": [1] * 9}, "pattern_of must say"),
        ({"length": 3, "by": [1] * 9, "pattern_of": 1}, "needs time="),
        ({"length": 3, "by": [1] * 9, "pattern_of": 2, "time": range(9)}, "is not a key"),
        ({"length": 3, "by": [1] * 8}, "8 keys for 9 values"),
        ({"length": 3, "time": range(9, 0, -1)}, "must ascend"),
        ({"length": 3, "time": [dt.date(2020, 1, 1)]}, "1 times for 9 values"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(splaydb.Error, match=message):
        similar_windows(walk(9), **options)


def test_lagged_rows_hold_only_earlier_values():
    assert lagged([1, 2, np.nan, 4], n=2).to_dict(as_series=False) == {
        "lag_1": [None, 1, 2, None],
        "lag_2": [None, None, 1, 2],
    }
    assert lagged([1, 2], n=2, gap=0).rows() == [(1, None), (2, 1)]
    with pytest.raises(splaydb.OptionError, match="gap must be"):
        lagged([1, 2], n=2, gap=-1)
