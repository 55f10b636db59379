"""A data frame that is sorted for a window keeps its own order for all else in the query."""

import pytest
from tick_tables import answer

LAG = "lag(n) OVER (PARTITION BY sym ORDER BY time) AS p"
LAGGED = f"(SELECT *, {LAG} FROM f)"
QUERIES = [
    f"SELECT n, {LAG}, row_number() OVER (ORDER BY time) FROM f",
    f"SELECT n, {LAG}, lead(n) OVER (PARTITION BY venue ORDER BY other DESC) FROM f",
    f"SELECT sym, first(n), last(n), sum(p) FROM {LAGGED} GROUP BY sym",
    f"SELECT sym, list(n)[2], arg_max(n, other), sum(p) FROM {LAGGED} GROUP BY sym",
    f"SELECT sym, arg_max(n, other), sum(p) FROM {LAGGED} GROUP BY sym",
    f"SELECT arg_max(n, time), sum(p) FROM {LAGGED}",
    f"SELECT time::DATE, last(n ORDER BY time), sum(p) FROM {LAGGED} GROUP BY ALL",
    f"SELECT DISTINCT ON (venue) n, p FROM {LAGGED} ORDER BY time DESC",
    f"SELECT n, p FROM {LAGGED} ORDER BY time DESC LIMIT 7",
    f"SELECT n, p FROM {LAGGED} ORDER BY sym, time DESC LIMIT 7",
]


@pytest.mark.parametrize("market", ["us", "date"], indirect=True)
def test_it_is_as_without_kernels(market, large_cases):
    frame = market.frames["quotes"]
    tables = {"f": frame.with_columns(other=frame["time"].gather(frame["n"] % 3))}
    for _ in large_cases(1):
        for query in QUERIES:
            answer(market.db, query, "kernel: ", tables=tables)


def test_what_goes_by_its_key_and_time_stays_in_kernels(db):
    tables = {"f": {"sym": list("ABAB"), "time": [2, 1, 2, 1], "n": range(4)}}
    query = f"SELECT last(n ORDER BY time), max(p) FROM {LAGGED} GROUP BY sym"
    assert sorted(answer(db, query, "kernel: groups", tables=tables).rows()) == [(2, 0), (3, 1)]
