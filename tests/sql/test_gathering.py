import datetime as dt

import numpy as np
import pytest

import splaydb
from splaydb.ml import Logistic, to_value
from splaydb.sql.native.gathering import GatheringCall


@pytest.mark.parametrize(
    "query",
    [
        "SELECT {} FROM t",
        "SELECT {} FROM t GROUP BY ROLLUP (n % 3) ORDER BY n % 3",
        "SELECT {} OVER (ORDER BY n DESC ROWS 700 PRECEDING) FROM t WHERE n < 1500 ORDER BY n",
    ],
)
def test_shared_blocks_hold_the_same_rows_as_one_buffer(db, monkeypatch, query):
    x = "CASE WHEN n % 11 > 0 THEN [sin(n), cos(3 * n)] END AS x"
    db.sql(f"CREATE TABLE t AS SELECT n, {x}, sin(n + 1) AS y FROM range(300000) r(n)")
    found = []
    for words in (0, 16):
        monkeypatch.setattr(GatheringCall, "block_words", words)
        models = db.sql(query.format(f"fit_ridge(x, y) /* {words} */")).to_series()
        found.append(models.struct.unnest()["rows", "dropped", "slope"].to_numpy())
    np.testing.assert_allclose(*found, rtol=1e-12)


def test_shared_blocks_count_against_the_memory_limit(db, monkeypatch):
    monkeypatch.setattr(GatheringCall, "block_words", 16)
    db.sql("SET memory_limit = '60MB'")
    with pytest.raises(splaydb.QueryError, match="half of memory_limit"):
        db.sql("SELECT fit_ridge([n], -n) OVER (ROWS 9000 PRECEDING) FROM range(20000) r(n)")


@pytest.mark.parametrize(
    "classes",
    [
        [False, True],
        [True],
        [-5, 7, 9],
        np.int16([3, 4]),
        np.float32([1, 2]),
        [dt.date.min, dt.date.max],
    ],
)
def test_predict_gives_classes_of_any_type(db, classes):
    x = np.arange(len(classes), dtype=float)
    db.write("m", {"model": [to_value(Logistic(alpha=0.01).fit(x[:, None], classes))]})
    db.write("t", {"x": [*x, None]})
    found = db.sql("SELECT predict(model, [x]) FROM t, m ORDER BY x").to_series()
    assert found.to_list() == [*classes, None]
