"""Each use of a CTE sees the same rows, even if they are drawn by chance."""

import numpy as np
import pytest
from splits import LEAST_WORK, beside
from tick_tables import MANY_ROWS

import splaydb

AS_OF = "SELECT t.sym, t.time, b.x FROM t ASOF JOIN ({}) b USING (sym, time)"
BODIES = [
    "SELECT sym, time, random() AS x FROM t",
    "FROM t USING SAMPLE 99",
    AS_OF.format("SELECT sym, time, random() AS x FROM t"),
    AS_OF.format("FROM t USING SAMPLE 99"),
    AS_OF.format("FROM t ORDER BY random() LIMIT 99"),
    AS_OF.format("FROM noisy"),
    """SELECT sym, time, y AS x
    FROM window_join('t', 'noisy', before := 9, aggregates := ['sum(x) AS y'], time := 'time',
                     by := 'sym')""",
]
USES = [
    "SELECT sym, sum(x) AS total FROM c GROUP BY sym",
    "SELECT sym, sum(c.x) AS total FROM t ASOF JOIN c USING (sym, time) GROUP BY sym",
]


@pytest.fixture(scope="module")
def db():
    random = np.random.default_rng(0)
    rows = {"time": range(600), "sym": random.choice(list("ABC"), 600), "x": random.random(600)}
    with splaydb.connect() as db:
        db.write("t", rows, time="time", by="sym")
        db.sql("CREATE VIEW noisy AS SELECT sym, time, random() AS x FROM t")
        yield db


def assert_one_answer(db, body):
    for use in USES:
        both = f"FROM ({use}) a FULL JOIN ({use}) b USING (sym)"
        first, second = db.sql(f"WITH c AS ({body}) SELECT a.total, b.total {both}")
        np.testing.assert_allclose(first, second, err_msg=use)


@pytest.mark.parametrize("body", BODIES)
def test_here_and_on_a_cluster(db, body, monkeypatch):
    monkeypatch.setattr(MANY_ROWS, 0)
    monkeypatch.setattr(LEAST_WORK, 20)
    assert_one_answer(db, body)
    with beside(db) as spread:
        assert_one_answer(spread, body)


def test_chance_within_a_macro(db):
    with splaydb.connect(db.path) as own:
        own.sql("CREATE TEMP MACRO noise() AS random()")
        body = "SELECT sym, time, noise() AS x FROM t"
        assert_one_answer(own, body)
        assert_one_answer(own, AS_OF.format(body))
