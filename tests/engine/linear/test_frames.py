import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.ml import Linear, Logistic, from_value, to_value

ROWS = 24_000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    a, b, y, w = rng.normal([[1e9], [0], [0], [9]], 1, (4, ROWS))
    a[::37], y[::101], w[::53], b[1000] = np.nan, np.nan, 0, 1e30
    minutes = rng.integers(0, 9, ROWS).cumsum()
    time = np.datetime64("2024-01-01", "us") + minutes.astype("m8[m]")
    columns = {"sym": rng.choice(["A", "B"], ROWS), "time": time, "a": a, "b": b, "y": y, "w": w}
    return pl.DataFrame(columns | {"n": np.arange(ROWS)}).fill_nan(None)


@pytest.fixture(scope="module")
def market(rows):
    with splaydb.connect() as db:
        db.write("t", rows, time="time", by="sym", partition="month")
        yield db


def over(call, frame, keys="sym"):
    return f"{call} OVER (PARTITION BY {keys} ORDER BY time {frame})"


def test_each_frame_agrees_with_a_fit_of_its_rows(market, rows):
    fit = over("fit_linear(struct_pack(a, b), y, w)", "ROWS 299 PRECEDING")
    query = f"SELECT m, slopes(m) FROM (SELECT n, {fit} AS m FROM t WHERE sym = 'A') ORDER BY n"
    found, own = market.sql(query).rows(), rows.filter(sym="A")
    assert found[0] == (None, None)
    for last in range(9, own.height, 193):
        frame, (value, slopes) = own[max(last - 299, 0) : last + 1], found[last]
        expected = Linear().fit(frame["a", "b"], frame["y"], frame["w"])
        for field in ("rows", "dropped", "r2", "intercept", "slope"):
            assert value[field] == pytest.approx(to_value(expected)[field], rel=1e-9)
        assert slopes == from_value(value).coef_.tolist() == pytest.approx(expected.coef_)


@pytest.mark.parametrize(
    "frame",
    [
        "ROWS 249 PRECEDING",
        "ROWS BETWEEN 20 PRECEDING AND 3 PRECEDING",
        "ROWS BETWEEN 5 FOLLOWING AND 30 FOLLOWING",
        "RANGE INTERVAL 1 HOUR PRECEDING",
        "ROWS UNBOUNDED PRECEDING",
        "",
    ],
)
def test_the_kernel_agrees_with_duckdbs_own_windows(market, frame):
    def query(keys):
        lasso = over("fit_lasso({b: b}, y, alpha := 0.01)", frame, keys)
        ridge = over("fit_ridge(struct_pack(a, twice := 2 * b), y, w)", frame, keys)
        fields = f"({lasso}).slope AS s, ({lasso}).converged, ({ridge}).rows, ({ridge}).r2"
        return f"SELECT {fields}, slopes({ridge})[2] AS twice FROM t ORDER BY n"

    ours, theirs = query("sym"), query("lower(sym)")
    assert "kernel: window fit_ridge" in market.explain(ours)
    assert "kernel: window" not in market.explain(theirs)
    found, expected = (market.sql(q).cast(pl.Float64).to_numpy() for q in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fit_linear(struct_pack(a, y), y)", "target 'y' is also among the features"),
        ("fit_linear(t, y)", "target 'y' is also among the features"),
        ("fit_linear({x: 1 / (n - 7)}, y)", "feature 'x' holds an infinite value"),
        ("fit_ridge([a], y, alpha := -1)", "alpha must be"),
    ],
)
def test_a_window_refuses_what_a_fit_refuses(market, call, message):
    with pytest.raises(splaydb.Error, match=message):
        market.sql(f"SELECT {over(call, 'ROWS 9 PRECEDING')} FROM t")


def test_slopes_of_unlike_models(db):
    X = np.random.default_rng(0).normal(size=(50, 3))
    models = [
        Linear().fit({name: X[:, 0]}, X[:, k]) for name, k in zip("aba", [0, 1, 2], strict=True)
    ]
    models.append(Linear().fit(X[:, :2], X[:, 2]))
    db.write("m", {"n": range(5), "model": [*map(to_value, models), None]})
    found = db.sql("SELECT slopes(model) FROM m ORDER BY n").to_series().to_list()
    assert found == [*(model.coef_.tolist() for model in models), None]
    assert db.sql("SELECT slopes($m)", {"m": models[3]}).item().to_list() == found[3]
    with pytest.raises(splaydb.DataError, match="one row of terms"):
        db.sql("SELECT slopes($m)", {"m": Logistic().fit(X, np.arange(50) % 3)})
    damaged = to_value(models[0]) | {"data": to_value(models[0])["data"][:-1] + b"?"}
    db.write("m", {"n": [5], "model": [damaged]})
    with pytest.raises(splaydb.DataError, match="damaged"):
        db.sql("SELECT slopes(model) FROM (FROM m ORDER BY n)")


@pytest.mark.parametrize(
    "x",
    ["a", "b", "w", "n // 50", "(n % 3) * 0.1::DOUBLE + 0.2 - (n % 3) * 0.1::DOUBLE", "b * 1e-120"],
)
def test_a_slope_alone_is_that_of_the_whole_fit(market, x):
    for frame in (
        "ROWS 9 PRECEDING",
        "ROWS BETWEEN 2 FOLLOWING AND 4 FOLLOWING",
        "RANGE INTERVAL 1 HOUR PRECEDING",
    ):
        fit = over(f"fit_linear({{x: {x}}}, y)", frame)
        alone, whole = (
            market.sql(f"SELECT ({fit}).slope{more} FROM t ORDER BY n").to_series()
            for more in ("", f", ({fit}).r2")
        )
        assert alone.is_null().equals(whole.is_null())
        typical = whole.abs().median()
        np.testing.assert_allclose(alone, whole, rtol=1e-7, atol=1e-9 * typical)
    with pytest.raises(splaydb.DataError, match="infinite"):
        market.sql(
            f"SELECT ({over('fit_linear([1 / (n - 7)], y)', 'ROWS 9 PRECEDING')}).slope FROM t"
        )


@pytest.mark.parametrize("kind", [pl.List(pl.Int32), pl.Array(pl.Float64, 2)])
def test_a_null_list_is_a_row_of_null_features(kind):
    lists = pl.Series([[9, 9], [1, 0], None, [0, 1], [1, None], [1, 1], [2, 1]], dtype=kind)[1:]
    model = splaydb.ml.Linear().fit(lists, [3, 99, 4, 99, 6, 8])
    np.testing.assert_allclose(model.predict(lists), [3, np.nan, 4, np.nan, 6, 8])


def test_lists_of_features_have_one_length():
    with pytest.raises(splaydb.DataError, match="lists of one length, not 1 to 2"):
        splaydb.ml.Linear().fit(pl.Series([[1], [1, 2]]), [1, 2])
