import numpy as np
import polars as pl
import pytest
from scipy import stats

import splaydb
from splaydb.engine.chance import uniform
from splaydb.engine.jit import kernel
from splaydb.ml import random_normal


@kernel
def uniforms(seed, out):
    for i in range(len(out)):
        out[i] = uniform(seed, 0, i)


def test_they_follow_the_formula_of_box_and_muller():
    uniforms(3, drawn := np.empty(100_000))
    expected = np.sqrt(-2 * np.log(1 - drawn[::2])) * np.cos(2 * np.pi * drawn[1::2])
    np.testing.assert_allclose(random_normal(np.arange(50_000), seed=3), expected, atol=1e-12)


def test_they_are_standard_and_independent():
    ids = np.arange(10_000)
    x = random_normal(ids).to_numpy()
    assert stats.kstest(x, "norm").pvalue > 0.01
    others = random_normal(ids, seed=1), random_normal(ids + 1), random_normal(ids | -(2**63))
    assert all(abs(np.corrcoef(x, other)[0, 1]) < 0.03 for other in others)


def test_the_published_fit_of_correlated_pairs(db):
    fit = db.sql("""
        SELECT regr_intercept(y, x), regr_slope(y, x) FROM (
            SELECT random_normal(i) AS x, 0.8 * x + 0.6 * random_normal(i, seed := 1) AS y
            FROM range(10000) AS ids(i)
        )""")
    assert fit.row(0) == pytest.approx((-0.009, 0.803), abs=0.025)


@pytest.mark.parametrize("kind", ["TINYINT", "UBIGINT", "HUGEINT"])
def test_sql_gives_the_numbers_of_python(db, kind):
    found = db.sql(f"SELECT random_normal(unnest([7, NULL, 0, 7])::{kind}, seed := 2)").to_series()
    assert found.to_list() == random_normal(pl.Series([7, None, 0, 7]), seed=2).to_list()
    assert found[1] is None and found[0] == found[3] != found[2]


@pytest.mark.parametrize("id", ["t", "n"])
def test_a_stored_column_gives_the_same_with_kernels(db, id):
    db.write("a", {"t": range(9), "n": pl.Series([None, *range(8)], dtype=pl.Int8)}, time="t")
    query = f"SELECT t, random_normal({id}, seed := 1) AS x FROM a"
    assert "kernel" in db.explain(query)
    assert db.sql(query).sort("t").equals(db.sql(query, kernels=False).sort("t"))


def test_an_id_is_a_whole_number(db):
    with pytest.raises(splaydb.Error, match="takes whole numbers"):
        db.sql("SELECT random_normal(0.5)")
