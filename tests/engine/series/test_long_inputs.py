"""The paths that long inputs take, by blocks and on every core, against plain NumPy."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare

import splaydb
from splaydb import ml, series
from splaydb.engine.budget import Budget
from splaydb.engine.numbering import numbered
from splaydb.engine.series import periods
from splaydb.engine.series.binning import edges_of
from splaydb.engine.series.spectra import magnitudes

LONG = 600_011


@pytest.fixture(scope="module")
def walk():
    """Some blocks are whole, and others have gaps."""
    rng = np.random.default_rng(0)
    x = 100 * np.exp(rng.normal(0, 1e-3, LONG).cumsum())
    x[[0, 511, 512, 1023, LONG - 1, *rng.integers(LONG, size=300)]] = np.nan
    x.setflags(write=False)
    return x


def test_the_extremes_of_a_bar_can_be_anywhere():
    many = [np.where(np.arange(n) == at, 9.0, np.nan) for n in range(1, 50) for at in range(n)]
    assert set(series.ohlc.each(many)) == {(9, 9, 9, 9)}
    many = [np.random.default_rng(n).normal(size=n) for n in range(1, 99)] + [[0, -np.inf] * 9]
    assert series.ohlc.each(many) == [(x[0], np.max(x), np.min(x), x[-1]) for x in many]


@pytest.mark.parametrize("kind", ["i8", "M8[ms]", "M8[ns]", "M8[s]"])
def test_twap(walk, kind):
    ticks, known = np.random.default_rng(0).integers(0, 3, LONG).cumsum(), walk == walk
    expected = np.average(walk[known][:-1], weights=np.diff(ticks[known]))
    assert series.twap(walk, time=ticks.view(kind)) == pytest.approx(expected, rel=1e-12)
    assert series.twap([np.inf, 1, 2], time=np.array([0, 0, 5]).view(kind)) == 1
    with pytest.raises(splaydb.DataError, match="must ascend"):
        series.twap([1, 2], time=np.array([1, 0]).view(kind))
    with pytest.raises(splaydb.DataError, match="none missing"):
        series.twap([1, 2], time=np.array(["NaT", "2024"], "M8[us]"))


def test_sums_are_the_same_on_any_threads(walk):
    sizes = np.random.default_rng(0).integers(-(2**62), 2**63 - 1, LONG)
    x, y = walk + 1e9, np.roll(walk, 9) + 1e9
    errors, known = (x - y)[~np.isnan(x - y)], walk == walk
    price = np.average(walk[known], weights=1.0 * sizes[known])
    cases = [
        (series.vwap, (walk, sizes), price),
        (series.vwap, (pl.Series(walk), pl.Series(sizes)), price),
        (ml.mse, (x, y), np.mean(errors**2)),
        (ml.mae, (sizes, sizes[::-1]), np.mean(abs(1.0 * sizes - sizes[::-1]))),
        (ml.r2, (x, y), 1 - np.mean(errors**2) / np.var(x[~np.isnan(x - y)] - 1e9)),
    ]
    for function, columns, expected in cases:
        with Budget.of(threads=1).applied():
            alone = function(*columns)
        assert function(*columns) == alone == pytest.approx(expected, rel=1e-10)
    assert np.isnan(ml.r2(sizes[:0], sizes[:0]))


def test_changes(walk):
    jumps, chances = [1, 1.24, 0.3, -1, 0, np.inf], [0.6, 0.396] + [0.001] * 4
    x = walk * np.random.default_rng(0).choice(jumps, LONG, p=chances)
    with np.errstate(all="ignore"):
        ratios, changes = np.r_[[np.nan] * 3, x[3:] / x[:-3]], np.diff(x, 2)
        np.testing.assert_allclose(series.log_returns(x, n=3), np.log(ratios), rtol=3e-16)
    np.testing.assert_array_equal(series.returns(x, n=3), ratios - 1)
    np.testing.assert_array_equal(series.diff(x, n=2)[2:], changes)


@pytest.mark.parametrize("first", [0, 1e7])
def test_half_life_with_gaps_and_a_far_start(walk, first):
    x = np.r_[first, np.nan, np.diff(walk[:9000], prepend=0)[2:] + np.log(walk[2:9000])]
    known = ~np.isnan(x[1:] + x[:-1])
    slope = np.polyfit(x[:-1][known], x[1:][known], 1)[0]
    assert series.half_life(x) == pytest.approx(-1 / np.log2(abs(slope)), rel=1e-7)
    steps = 0.1 * np.arange(99)
    assert series.half_life.each([steps, np.r_[steps, np.nan, 50 + steps]]) == [None, None]


@pytest.mark.parametrize(("rows", "size"), [(500, 2**10), (2**11, 2**11), (70_001, 2**18)])
def test_a_spectrum_by_short_transforms(rows, size):
    x = np.random.default_rng(0).normal(size=rows)
    expected = abs(np.fft.rfft(x, size))
    np.testing.assert_allclose(magnitudes(x, size), expected, atol=1e-6 * expected.max())


def test_a_long_series_has_the_period_that_one_transform_finds(walk, monkeypatch):
    x = np.sin(np.arange(99_999) / 4.7) + np.diff(walk[:100_000])
    found = series.dominant_period(x)
    monkeypatch.setattr(periods, "_LONG", 2**30)
    assert found == pytest.approx(series.dominant_period(x), rel=1e-6)


def test_a_faint_cycle_is_found_beside_a_vast_one_that_is_too_long():
    t = np.arange(70_000)
    burst = 1e9 * np.exp(-(((t - 35_000) / 3000) ** 2)) * np.sin(t / 80)
    found = series.dominant_period(burst + np.sin(2 * np.pi * t / 7.3), max_period=20)
    assert found.period == pytest.approx(7.3, rel=1e-5)


def test_a_long_line_has_no_period():
    assert series.dominant_period.each([3 + 0.1 * np.arange(n) for n in (99, LONG)]) == [None] * 2


def test_a_histogram_counts_by_its_edges(walk):
    x = np.where(np.arange(LONG) % 999, np.round(walk, 1), -np.inf)
    finite = x[np.isfinite(x)]
    expected = np.histogram(finite, edges_of(finite.min(), finite.max(), 30))[0]
    lines = series.plot_histogram(x, bins=30).replace(",", "").splitlines()
    assert [int(line.split()[3]) for line in lines] == expected.tolist()


@pytest.mark.parametrize("plot", [series.plot_scatter, series.plot_density, series.plot_heatmap])
def test_a_plot_ignores_the_order_of_points_and_those_with_a_null(walk, plot):
    columns = np.array([np.round(walk), np.round(np.roll(walk, 999)), np.roll(walk, 9)])
    kept = columns[:, ~np.isnan(columns).any(axis=0)][:, ::-1]
    assert plot(*columns) == plot(*kept)


@pytest.mark.parametrize("rows", [5, 3000, LONG])
@pytest.mark.parametrize(
    ("classes", "kind"),
    [
        ([0, 1], bool),
        ([0, 1], int),
        ([-1, 1, 30], "i4"),
        ([-2, 0, 31], int),
        ([0, 2**64 - 1], "u8"),
    ],
)
def test_pairs_of_classes_are_counted(rows, classes, kind):
    a, b = np.random.default_rng(0).choice(np.array(classes, kind), (2, rows))
    a[: rows // 2] = b[: rows // 2] = 0
    expected = pl.DataFrame({"a": a, "b": b}).group_by("a", "b").len().rows()
    found = ml.confusion_matrix(a, b).drop_nulls().filter(pl.col("count") > 0)
    assert sorted(found.rows()) == sorted(expected)
    assert ml.accuracy(a, b) == ml.accuracy(pl.Series(a), pl.Series(b)) == np.mean(a == b)
    commonest = [max(n for _, y, n in expected if y == x) for x in {y for _, y, _ in expected}]
    assert ml.cluster_accuracy(a, b) == sum(commonest) / rows
    assert ml.accuracy(pl.Series(a).scatter(0, None), b) == np.mean(a[1:] == b[1:])


@pytest.mark.parametrize(
    "values", [[0, 1, 2], [-(2**63), 2**63 - 1], [2**64 - 1, 0, 1], [2**64 - 2, 2**64 - 1], [True]]
)
def test_integers_are_numbered_in_order(values):
    given = np.resize(np.array(values, "u8" if max(values) >= 2**63 else None), LONG)
    (codes, distinct), (expected, places) = numbered(given), np.unique(given, return_inverse=True)
    assert distinct.tolist() == expected.tolist()
    np.testing.assert_array_equal(codes, places)


def test_a_shuffle_makes_every_split_as_likely():
    splits = (ml.split_rows(4, a=2, b=1, c=1, shuffle=True, seed=s) for s in range(1200))
    counts = Counter((*parts["b"], *parts["c"]) for parts in splits)
    assert len(counts) == 12
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("gap", [0, 2, 10**9])
@pytest.mark.parametrize("x", [[], [1.0], [1.0, None, 3.0, 4.0]])
def test_lagged_is_a_shift_of_any_length(x, gap):
    expected = [pl.Series(x, dtype=float).shift(gap + k).to_list() for k in range(3)]
    assert [column.to_list() for column in series.lagged(x, n=3, gap=gap)] == expected


def test_lagged_keeps_its_values_when_the_series_is_changed():
    lags = series.lagged(x := np.arange(3.0), n=2, gap=0)
    x += 1
    assert lags.rows() == [(0, None), (1, 0), (2, 1)]
