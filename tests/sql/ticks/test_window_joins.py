"""Generated window joins give what a lateral subquery gives in stock DuckDB."""

import pytest
from tick_tables import answer, listed, vwap_in_stock

import splaydb

FAST = "kernel: window join"
NUMBERS = ["price", "wild", "size", "cost", "price * size"]
VIEWS = "WITH large AS (FROM trade WHERE size > 1), dear AS (FROM quote WHERE price > 4)"


def aggregate(rng):
    """A call, and the same for stock DuckDB."""
    name = rng.choice(["count", "sum", "avg", "min", "max", "first", "last", "vwap"])
    if name == "vwap":
        price = rng.choice(["price", "gappy", "cost"])
        return f"vwap({price}, size)", vwap_in_stock(price, "size")
    if name in ("first", "last"):
        x = rng.choice([*NUMBERS, "n", "note"])
        return f"{name}({x})", f"{name}({x} ORDER BY time, n)"
    call = f"{name}({rng.choice([*NUMBERS, '*', 'note'] if name == 'count' else NUMBERS)})"
    return call, call


def check(market, rng, calls, path):
    left, right = rng.choice([("trade", "quote")] * 2 + [("large", "dear"), ("trades", "quotes")])
    options, keys = {}, ["sym"] * market.keyed
    if left != "trade" or rng.random() < 0.3:
        keys = rng.choice([["sym"], ["sym", "venue"]])
        options = {"by": "'sym'" if keys == ["sym"] else keys, "time": "'time'"}
    options |= {end: market.span(rng) for end in ("before", "after") if rng.random() < 0.75}
    start = f"t.time - {options.get('before', 0)}"
    same = " AND ".join([f"{key} = t.{key}" for key in keys] or ["true"])
    inside = f"time BETWEEN {start} AND t.time + {options.get('after', 0)}"
    if rng.random() < 0.5:
        options["prevailing"] = "true"
        # A row exactly at the start is inside already, and leaves no earlier one prevailing.
        inside += f""" OR n = (
            SELECT last(n ORDER BY time, n) FROM {right} WHERE {same} AND time <= {start})"""
    ours, theirs = zip(*calls, strict=True)
    options["aggregates"] = [f"{call} AS c{index}" for index, call in enumerate(ours)]
    named = ", ".join(f"{name} := {value}" for name, value in options.items())
    expected = market.stock(f"""{VIEWS} SELECT * EXCLUDE (day) FROM {left} t,
        LATERAL (SELECT {listed(theirs)} FROM {right} WHERE {same} AND ({inside}))""")
    market.check(f"{VIEWS} FROM window_join('{left}', '{right}', {named})", expected, path)


def test_generated_joins(market, cases):
    for rng in cases(8):
        check(market, rng, [aggregate(rng) for _ in range(5)], FAST)


def test_other_aggregates_run_in_duckdb(market, cases):
    for rng in cases(1):
        calls = [(call, call) for call in ("count(*)", "count(DISTINCT note)", "bit_xor(n)")]
        check(market, rng, [*calls, aggregate(rng)], "DuckDB: window join: ")


@pytest.fixture
def small(db):
    db.write("trade", {"at": [2, 4], "id": ["A", "B"]}, time="at", by="id")
    db.write("quote", {"at": [1, 2, 3], "id": list("AAB"), "ask": [5, 6, 7]}, time="at", by="id")
    return db


def test_the_layout_names_the_key_and_the_time_unless_they_are_given(small):
    small.sql("CREATE TEMP VIEW asks AS FROM quote")
    for sides in ["'trade', 'quote'", "'trade', 'asks', by := 'id', time := 'at'"]:
        query = (
            f"FROM window_join({sides}, before := 1, aggregates := ['sum(ask) AS s']) ORDER BY 1"
        )
        assert answer(small, query, FAST).rows() == [(2, "A", 11), (4, "B", 7)]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("'trade', 'qoute', aggregates := ['count(*) AS n']", "qoute"),
        ("'trade', 'quote', aggregates := ['max(aks) AS n']", "aks"),
        ("'trade', 'quote', aggregates := ['count(*) AS n'], by := 'venue'", "venue"),
        ("'trade', 'quote', aggregates := ['count(*) AS n'], befor := 1", "befor"),
    ],
)
def test_a_mistake_is_named(small, arguments, named):
    with pytest.raises(splaydb.Error, match=named):
        small.sql(f"FROM window_join({arguments})")


@pytest.mark.parametrize("sides", ["'trade', 'halves'", "'halves', 'quote'"])
def test_times_with_fractions_are_not_rounded(small, sides):
    small.sql('CREATE TEMP VIEW halves AS SELECT * REPLACE ("at" / 2 AS "at") FROM quote')
    with pytest.raises(splaydb.Error, match="would round times of type DOUBLE"):
        small.sql(f"FROM window_join({sides}, before := 1, aggregates := ['count(*) AS n'])")
