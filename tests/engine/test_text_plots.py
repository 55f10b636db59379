import math
import re
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import pdist
from statsmodels.tsa import stattools

import splaydb
from splaydb.series import (
    plot_correlogram,
    plot_density,
    plot_heatmap,
    plot_histogram,
    plot_line,
    plot_scatter,
    sparkline,
)

MARKS, BLANK = "▁▂▃▄▅▆▇█", "\u2008"


def level(x, low, high, n):
    return min(n - 1, math.floor(n * ((x - low) / (high - low) if high > low else 0.5)))


def cells(plot):
    return [line.split('| "')[-1][:-1] for line in plot.split("\n")]


def labels(plot):
    return [label for line in plot.split("\n") if (label := line.split("|")[0].strip())]


@pytest.fixture(scope="module")
def db():
    with splaydb.connect() as db:
        rng = np.random.default_rng(0)
        rows = {"k": np.repeat(["a", "b"], 500), "t": np.tile(np.arange(500), 2)}
        x = np.concatenate([rng.uniform(0, 1, 500), rng.uniform(9, 10, 500)])
        db.write("t", rows | {"x": x, "y": rng.normal(size=1000)}, time="t", by="k")
        yield db


@pytest.mark.parametrize("width", [None, 1, 3, 80])
def test_flat_sparklines(db, width):
    def drawn(values):
        rows = f"unnest({values}::DOUBLE[]) WITH ORDINALITY r(x, i)"
        return db.sql(
            f"SELECT sparkline(x, width := $w ORDER BY i) FROM {rows}", {"w": width}
        ).item()

    assert drawn("[0, 0, 0]") == drawn("[7, 7, 7]") == "▅" * min(width or 3, 3)
    assert (drawn("[7]"), drawn("[]")) == ("▅", None)
    assert drawn("[1, NULL, 9]") == ("█" if width == 1 else f"▁{BLANK}█")


def test_a_million_points_keep_their_spikes():
    x = np.random.default_rng(0).normal(0, 0.01, 10**6) + 0.1
    x[[123_456, 700_001]], x[[400_000, 999_999]] = 1, -1
    line = sparkline(x, width=60)
    assert {i: m for i, m in enumerate(line) if m != "▅"} == {7: "█", 24: "▁", 42: "█", 59: "▁"}
    x[123_457] = -1
    assert sorted(sparkline(x, width=60)[6:8]) == ["▁", "█"]


@given(st.lists(st.none() | st.integers(-9, 9), min_size=1, max_size=60), st.integers(2, 20))
def test_each_two_marks_show_the_extremes_of_their_stretch(x, width):
    line, n = sparkline(x, width=width), min(width, len(x))
    present = [v for v in x if v is not None]
    stretches = [
        [level(v, min(present), max(present), 8) for v in part if v is not None]
        for part in (x[i * len(x) // n : (i + 1) * len(x) // n] for i in range(n))
    ]
    assert [mark != BLANK for mark in line] == list(map(bool, stretches))
    shown, stretches = [MARKS.index(m) for m in line if m != BLANK], list(filter(None, stretches))
    for i in range(0, len(shown) - 1, 2):
        part = slice(i, None if len(shown) - i <= 3 else i + 2)
        levels = [v for each in stretches[part] for v in each]
        assert (min(shown[part]), max(shown[part])) == (min(levels), max(levels))


def test_shrinking_keeps_a_trend_and_infinities():
    assert sparkline(np.arange(8000), width=8) == MARKS
    assert sparkline([1, np.inf, 1, 1, 2, 2, -np.inf, 2], width=4) == "█▁█▁"


def test_a_scale():
    assert sparkline([1, 2, 3], low=0, high=8) == sparkline([1, 2, 3], 0, 8) == "▂▃▄"
    assert sparkline([-5, 4, 50], low=0, high=8) == "▁▅█"
    assert (sparkline([0, 0], low=0), sparkline([0, 0], high=0)) == ("▁▁", "██")
    assert (sparkline([2, 4], low=0), sparkline([0, 2], high=8)) == ("▅█", "▁▃")
    assert sparkline.each([[0, 1], [7, 8]], low=0, high=8) == ["▁▂", "██"]
    with pytest.raises(splaydb.DataError, match="low is above high"):
        sparkline([1], low=2, high=1)
    with pytest.raises(splaydb.OptionError, match="width"):
        sparkline([1], width=0)


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(
    ("scale", "source", "expected"),
    [
        ("0, 10", "t", "▁█"),
        ("HIGH := 10, low := 0", "t", "▁█"),
        ("0, high := 10", "t", "▁█"),
        ("high := 1000", "t", "▁▁"),
        ("low := (SELECT min(x) FROM t), high := (SELECT max(x) FROM t)", "t", "▁█"),
        ("lo, hi", "t, (SELECT min(x) AS lo, max(x) AS hi FROM t)", "▁█"),
    ],
)
def test_groups_share_a_scale(db, scale, source, expected, kernels):
    call = f"sparkline(x, {scale}, width := 5 ORDER BY t)"
    result = db.sql(f"SELECT {call} FROM {source} GROUP BY k ORDER BY k", kernels=kernels)
    assert result.to_series().to_list() == [5 * mark for mark in expected]


def test_the_published_iris_plots(db, data):
    published = re.findall(
        r'^(.\| ".*")    (.\| ".*")$', (data.parent / "algorithms.md").read_text(), re.M
    )
    by_species, by_cluster = map("\n".join, zip(*published, strict=True))
    iris = pl.read_csv(data / "ml" / "iris.data", has_header=False).drop_nulls()
    iris.columns = ["a", "b", "x", "y", "name"]
    # The published clusters come from Ward's rule on distances that are not squared.
    found = fcluster(ward(np.sqrt(pdist(iris[:, :4].to_numpy()))), 3, "maxclust").tolist()
    iris = iris.with_columns(
        species=pl.col("name").rank("dense") - 1,
        cluster=pl.Series([list(dict.fromkeys(found)).index(c) for c in found]),
    )
    query = "SELECT plot_scatter(x, y, species), plot_scatter(x, y, z := cluster) FROM iris"
    assert db.sql(query).row(0) == (by_species, by_cluster)
    assert plot_scatter(iris["x"], iris["y"], iris["species"]) == by_species


POINTS = st.lists(st.tuples(*[st.integers(-50, 50)] * 3), min_size=1, max_size=40)


@given(POINTS, st.booleans())
def test_points_follow_the_binning_rule(points, is_density):
    x, y, z = zip(*points, strict=True)
    plot = (plot_density if is_density else plot_scatter)(x, y, z, width=7, height=10)
    top, bottom = Fraction(labels(plot)[0]), Fraction(labels(plot)[-1])
    assert bottom <= min(y) <= max(y) <= top
    groups = {}
    for a, b, c in points:
        groups.setdefault(
            (9 - level(b, bottom, top, 10), level(Fraction(a), min(x), max(x), 7)), []
        ).append(c)
    shades = {cell: sum(g) / (1 if is_density else len(g)) for cell, g in groups.items()}
    low, high, grid = min(shades.values()), max(shades.values()), cells(plot)
    for i, j in np.ndindex(10, 7):
        # A mean that lies on an edge can round either way.
        near = [shades[i, j] + e for e in (-1e-9, 0, 1e-9)] if (i, j) in shades else []
        allowed = {".-:=+x#%@"[max(level(s, low, high, 9), 0)] for s in near} or {" "}
        assert grid[i][j] in allowed


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ((0.9, 1.1), "1.10 1.05 1.00 0.95 0.90"),
        ((-3, 12), "15 10 5 0 -5"),
        ((32064, 64978), "70000 60000 50000 40000 30000"),
        ((1e-20, 3e-20), "3.0e-20 2.5e-20 2.0e-20 1.5e-20 1.0e-20"),
        ((-1.7e308, 1.7e308), "2e+308 1e+308 0 -1e+308 -2e+308"),
        ((7, 7), "7"),
    ],
)
def test_labels_are_round(ends, expected):
    assert labels(plot_line(ends)) == expected.split()


def test_equal_means_get_one_shade():
    x, y = np.random.default_rng(0).normal(size=(2, 5000))
    assert set("".join(cells(plot_scatter(x, y, np.full(5000, 0.1))))) == {" ", "+"}


def test_a_line_keeps_the_place_of_a_null():
    assert cells(plot_line([0, None, 2, np.inf, 4], width=5, height=3)) == [
        "    +",
        "  +  ",
        "+    ",
    ]
    with pytest.raises(splaydb.DataError, match="no point"):
        plot_scatter([1, None], [None, 2])


def test_a_digit_is_upright_and_half_as_high():
    seven = np.zeros((28, 28))
    seven[5:7, 6:22], seven[7:26, 20:22] = 255, 255
    grid = cells(plot_heatmap(seven))
    assert (len(grid), {len(line) for line in grid}) == (14, {28})
    assert grid[:4] == [" " * 28] * 2 + [" " * 6 + "@" * 16 + " " * 6, " " * 20 + "@@" + " " * 6]


def test_a_heat_map_names_its_rows_safely():
    plot = plot_heatmap(
        ["日本", "日本", "a\n\x1b", "a\n\x1b", None], [1, 2, 1, 2, 1], [0, 9, 4, 9, 99], width=4
    )
    assert plot == 'a\\n\\u001b| "==@@"\n     日本| "  @@"'


def test_a_histogram_counts_as_numpy_does():
    x = np.append(np.random.default_rng(0).normal(size=100_000), [9, np.nan, np.inf])
    counts, edges = np.histogram(x[:-2], 12)
    lines = [line.split() for line in plot_histogram(x, bins=12, width=20).split("\n")]
    assert [int(line[3].replace(",", "")) for line in lines] == counts.tolist()
    assert [float(line[0]) for line in lines] == pytest.approx(edges[:-1], abs=0.05)
    assert (lines[counts.argmax()][4], lines[-1][4]) == ("█" * 20, "▏")
    assert plot_histogram([3, 3], width=2) == "3 to 3  2 ██"
    assert plot_histogram([-1e308, 1e308], bins=1, width=1) == "-1.0e+308 to  1.0e+308  2 █"


@pytest.mark.parametrize("kernels", [True, False])
def test_sql_draws_what_python_does(db, kernels):
    calls = """plot_line(y ORDER BY t), plot_density(x, y, height := 6), plot_histogram(y),
        plot_heatmap(t // 25, t % 25, y), sparkline(y, width := 9)"""
    drawn = db.sql(f"SELECT {calls} FROM t GROUP BY k ORDER BY k", kernels=kernels).row(1)
    x, y = db["t"].read(keys="b")["x", "y"]
    assert drawn == (
        plot_line(y),
        plot_density(x, y, height=6),
        plot_histogram(y),
        plot_heatmap(y.to_numpy().reshape(20, 25)),
        sparkline(y, width=9),
    )


@pytest.mark.parametrize("partial", [False, True])
def test_a_correlogram_shows_what_statsmodels_finds(db, partial):
    x = np.convolve(db["t"].read(keys="a")["y"], [1, -0.8, 0.3], "valid")
    if partial:
        found = stattools.pacf(x, nlags=8, alpha=0.05, method="ywm")
    else:
        found = stattools.acf(x, nlags=8, alpha=0.05, result_object=False)
    values, intervals = (each[1:] for each in found)
    plot = plot_correlogram(x, lags=8, partial=partial, width=21)
    for line, value, (lower, upper) in zip(plot.split("\n"), values, intervals, strict=True):
        assert float(line[2:8]) == pytest.approx(value, abs=5e-4)
        assert (line[8] == "*") == (lower * upper > 0)
        negative, positive = line[10:].split("│")
        bar, other = (positive, negative) if value > 0 else (negative, positive)
        length = bar.count("█") + (bar.count("▌") + bar.count("▐")) / 2
        assert length == pytest.approx(10 * abs(value) / abs(values).max(), abs=0.25)
        assert (len(negative), other.strip()) == (10, "·")
    rows = {"x": {"i": range(len(x)), "x": x}}
    call = f"plot_correlogram({{}}, lags := 8, partial := {partial}, width := 21 ORDER BY i)"
    query = f"SELECT {call.format('x')}, {call.format('1')} FROM x"
    assert db.sql(query, tables=rows).row(0) == (plot, None)


def test_the_published_sparklines(db, data):
    text = (data.parent / "algorithms.md").read_text()
    published = re.findall(rf"^(\w+) *: ([{MARKS}]+)  (.*)$", text, re.M)
    assert len(published) == 10
    for sym, drawn, closes in published:
        closes = list(map(float, closes.split()))
        assert sparkline(closes) == drawn, sym
        db.write("w", {"sym": [sym] * 25, "week": range(25), "x": closes}, time="week", by="sym")
    found = db.sql("SELECT sym, sparkline(x ORDER BY week) FROM w GROUP BY sym ORDER BY sym")
    assert found.rows() == [row[:2] for row in published]
