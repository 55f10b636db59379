"""The summaries that the docs show, against pandas."""

import numpy as np
import pandas as pd
import pytest
from frames import ticks


@pytest.fixture
def rows(db):
    frame = ticks(500, keys=("A", "B", "C")).drop_nulls()
    db.write("t", frame, time="time", by="sym", partition="day")
    return frame.to_pandas()


def test_a_two_way_table_of_row_shares_with_totals(db, rows):
    found = db.sql("""PIVOT (
        SELECT coalesce(sym, 'All') AS sym, n % 3 AS kind,
               count(*) / sum(count(*)) OVER (PARTITION BY t.sym) AS share
        FROM t GROUP BY ROLLUP (t.sym), kind
    ) ON kind USING first(share) ORDER BY sym""")
    expected = pd.crosstab(rows.sym, rows.n % 3, margins=True, normalize="index").sort_index()
    assert found["sym"].to_list() == expected.index.tolist()
    np.testing.assert_allclose(found.drop("sym"), expected)


def test_the_top_groups_of_rows_above_their_groups_mean(db, rows):
    found = db.sql("""SELECT sym, count(*) AS count, avg(n)
        FROM (FROM t QUALIFY price > avg(price) OVER (PARTITION BY sym))
        GROUP BY sym ORDER BY count DESC, sym LIMIT 2""")
    above = rows[rows.price > rows.groupby("sym").price.transform("mean")]
    expected = above.groupby("sym").n.agg(["count", "mean"]).nlargest(2, "count")
    assert found["sym"].to_list() == expected.index.tolist()
    np.testing.assert_allclose(found.drop("sym"), expected)
