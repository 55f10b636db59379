import threading
from collections import Counter
from fractions import Fraction
from itertools import combinations, groupby

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.engine import parallel
from splaydb.engine.ml.baskets.findings import least_count
from splaydb.ml import association_rules, frequent_itemsets, sequential_patterns

LETTERS = ["ABE", "BD", "ABE", "AC", "BC", "AC", "AB", "ABCE", "ABC", "ACE"]
FIRST_SHOP = [
    *("bread coke milk", "beer bread", "beer coke diaper milk"),
    *("beer bread diaper milk", "coke diaper milk"),
]
SECOND_SHOP = [
    *("bread milk", "bread diaper beer eggs", "milk diaper beer coke"),
    *("bread milk diaper beer", "bread milk diaper coke"),
]


def rows_of(baskets):
    pairs = [(i, item) for i, basket in enumerate(baskets) for item in basket or [None]]
    return pl.DataFrame(pairs, ["basket", "item"], orient="row")


def subsets(items, longest=None):
    items = sorted(set(items))
    return [s for k in range(1, (longest or len(items)) + 1) for s in combinations(items, k)]


def naive_itemsets(baskets, least, longest=None):
    counts = Counter(subset for basket in baskets for subset in subsets(basket, longest))
    return {items: count for items, count in counts.items() if count >= least}


def naive_rules(baskets, least, confidence):
    counts, n, rules = naive_itemsets(baskets, least), len(baskets), []
    for whole, count in counts.items():
        for left in subsets(whole)[:-1]:
            right = tuple(item for item in whole if item not in left)
            if (sure := Fraction(count, counts[left])) >= Fraction(str(confidence)):
                lift = float(sure * n / counts[right])
                rules.append((list(left), list(right), count, count / n, float(sure), lift))
    return sorted(rules, key=lambda r: (-r[5], -r[2], len(r[0]), r[0], len(r[1]), r[1]))


def random_baskets(seed, count=300):
    rng = np.random.default_rng(seed)
    return [(12 * rng.random(rng.integers(10)) ** 2).astype(int).tolist() for _ in range(count)]


def test_the_published_itemsets():
    found = frequent_itemsets(*rows_of(LETTERS), min_support=0.5)
    expected = [("A", 8), ("B", 7), ("C", 6), ("AB", 5), ("AC", 5)]
    assert found.rows() == [(list(items), count, count / 10) for items, count in expected]
    found = frequent_itemsets(*rows_of(map(str.split, SECOND_SHOP)), min_support=0.4)
    assert (["bread", "diaper", "milk"], 2, 2 / 5) in found.rows()


def test_the_published_rules():
    found = association_rules(*rows_of(map(str.split, FIRST_SHOP)), min_support=0.4)
    rules = found.select("antecedent", "consequent", "support", "confidence").rows()
    assert (["milk"], ["coke"], 3 / 5, 3 / 4) in rules
    assert (["diaper", "milk"], ["beer"], 2 / 5, 2 / 3) in rules


def test_a_support_on_the_boundary_is_enough():
    for total in range(1, 201):
        for percent in range(101):
            assert least_count(percent / 100, total) == max(-(-percent * total // 100), 1)
    assert least_count(2 / 3, 3) == 2
    assert least_count(np.nextafter(0.3, 1), 10) == 4


@pytest.mark.parametrize(("least", "longest"), [(1, None), (3, 3), (9, 2), (30, None), (9, 1)])
def test_itemsets_agree_with_brute_force(least, longest):
    baskets = random_baskets(least)
    counts = naive_itemsets(baskets, least, longest)
    order = sorted(counts, key=lambda items: (-counts[items], len(items), items))
    rows = rows_of(baskets).sample(fraction=1, shuffle=True, seed=0)
    found = frequent_itemsets(*rows, min_support=least / 300, max_length=longest)
    assert found.rows() == [(list(items), counts[items], counts[items] / 300) for items in order]


def test_long_itemsets_among_many_items_are_in_order():
    baskets = [list(range(0, 1200, 100)), *([i] for i in range(1200))]
    found = frequent_itemsets(*rows_of(baskets), min_support=0).filter(
        pl.col("items").list.len() > 1
    )
    assert found["items"].to_list() == list(map(list, subsets(baskets[0])[12:]))


@pytest.mark.parametrize("confidence", [0, 0.3, 1])
def test_rules_and_their_filters_agree_with_brute_force(confidence):
    baskets = random_baskets(0, 100)
    rules = naive_rules(baskets, 2, confidence)
    for options, keeps in [
        ({}, lambda r: True),
        ({"antecedent": [3, 1]}, lambda r: {1, 3} <= set(r[0])),
        ({"consequent": 0, "antecedent": 2}, lambda r: 0 in r[1] and 2 in r[0]),
        ({"consequent": [0, 1]}, lambda r: {0, 1} <= set(r[1])),
        ({"max_consequent": 1, "min_lift": 2}, lambda r: len(r[1]) == 1 and r[5] >= 2),
        ({"max_length": 3}, lambda r: len(r[0] + r[1]) <= 3),
    ]:
        limits = {"min_support": 0.02, "min_confidence": confidence}
        found = association_rules(*rows_of(baskets), **limits, **options)
        assert found.rows() == list(filter(keeps, rules)) != []
    assert association_rules(*rows_of(baskets), consequent=[0, 99]).is_empty()


def naive_patterns(steps, longest):
    yield ()
    for i, step in enumerate(steps if longest else []):
        for first in subsets(step, longest):
            yield from (
                (first, *rest) for rest in naive_patterns(steps[i + 1 :], longest - len(first))
            )


@pytest.mark.parametrize(("least", "longest"), [(1, None), (3, None), (2, 3), (8, 1)])
def test_sequential_patterns_agree_with_brute_force(least, longest):
    rng = np.random.default_rng(least)
    rows = [(s, *rng.integers(5, size=2).tolist()) for s in range(25) for _ in range(1 + s % 9)]
    counts = Counter()
    for _, own in groupby(sorted(rows), lambda row: row[0]):
        steps = [[row[2] for row in step] for _, step in groupby(own, lambda row: row[1])]
        counts.update(set(naive_patterns(steps, longest or 9)) - {()})
    frame = pl.DataFrame(rows, orient="row")
    options = {"min_support": least / 25, "max_length": longest}
    found = sequential_patterns(*frame, **options)
    expected = [(list(map(list, p)), n, n / 25) for p, n in counts.items() if n >= least]
    assert sorted(found.rows()) == sorted(expected)
    assert found["count"].is_sorted(descending=True)
    assert found.equals(sequential_patterns(*frame.reverse(), **options))


@pytest.mark.parametrize("item", ["item", "item::UTINYINT", "'item number ' || item"])
def test_sql_gives_each_group_what_python_does(db, item):
    rows = rows_of(random_baskets(0, 90)).with_columns(g=pl.col("basket") % 2)
    db.write("raw", rows.vstack(pl.DataFrame({"basket": 0, "item": None, "g": 2}, rows.schema)))
    db.sql(f"""CREATE VIEW t AS SELECT g, nullif(basket, 7) AS basket, basket // 6 AS who,
               DATE '2024-01-01' + basket::INT AS day, {item} AS item FROM raw""")
    groups = db.sql("FROM t ORDER BY g").partition_by("g")
    for function, columns in [
        (frequent_itemsets, ["basket", "item"]),
        (association_rules, ["basket", "item"]),
        (sequential_patterns, ["who", "day", "item"]),
    ]:
        call = f"{function.name}({', '.join(columns)}, min_support := 0.2)"
        found = db.sql(f"SELECT {call} FROM t GROUP BY g ORDER BY g").to_series()
        assert (found.list.len() > 0).to_list() == [True, True, False]
        for each, group in zip(found, groups, strict=True):
            expected = function(*group.select(columns), min_support=0.2)
            assert each.struct.unnest().rows() == expected.rows()
            assert each.struct.unnest().schema == expected.schema
        assert db.sql(f"SELECT {call} FROM t WHERE g > 2").item() is None


def test_the_groceries(data, db):
    baskets = [line.split(",") for line in (data / "ml/groceries.csv").read_text().splitlines()]
    db.write("sale", rows := rows_of(baskets))
    found = frequent_itemsets(*rows, min_support=0.01, max_length=3)
    assert {tuple(items): n for items, n, _ in found.rows()} == naive_itemsets(baskets, 99, 3)
    assert found.row(0)[:2] == (["whole milk"], 2513)
    rules = db.sql("SELECT unnest(association_rules(basket, item), recursive := true) FROM sale")
    assert rules.row(0)[:2] == (["citrus fruit", "root vegetables"], ["other vegetables"])
    with pytest.raises(splaydb.Error, match=r"at least [\d,]+ itemsets.*GiB.*raise min_support"):
        db.sql("SELECT frequent_itemsets(basket, item, min_support := 0) FROM sale")


def test_an_explosion_is_refused_with_its_size():
    with pytest.raises(splaydb.Error, match=f"at least {2**40 - 1:,} itemsets"):
        frequent_itemsets(*rows_of([range(40)]))
    assert frequent_itemsets(*rows_of([range(40)]), max_length=3).height == 40 + 780 + 9880
    assert frequent_itemsets(*rows_of([range(10)]), max_rows=1023).height == 1023
    with pytest.raises(splaydb.Error, match="max_rows = 1,022"):
        frequent_itemsets(*rows_of([range(10)]), max_rows=1022)
    with pytest.raises(splaydb.Error, match=r"rules.*min_confidence"):
        association_rules(*rows_of([range(10)]), max_rows=2000)
    times = np.arange(100_000)
    with pytest.raises(splaydb.Error, match=r"upwards of \S+ patterns.*lower max_length"):
        sequential_patterns(times % 100, times, np.random.default_rng(0).integers(9, size=100_000))


def test_a_long_search_can_be_stopped():
    sequential_patterns([1, 1], [1, 2], [1, 1])
    times, stop = np.arange(400_000), parallel.new_stop_flag()
    items = np.random.default_rng(0).integers(9, size=len(times))
    token = parallel.STOP.set(stop)
    threading.Timer(0.5, stop.fill, [True]).start()
    try:
        with pytest.raises(splaydb.Error, match="interrupted"):
            sequential_patterns(times % 10, times, items, max_length=7)
    finally:
        parallel.STOP.reset(token)


def test_an_explosion_in_a_few_branches_is_foreseen():
    rng = np.random.default_rng(0)
    sequences, times = np.indices((400, 40))
    items = rng.integers(2000, size=times.shape)
    items[:4] = np.arange(40)
    with pytest.raises(splaydb.Error, match=r"(roughly|upwards of) \S+ patterns"):
        sequential_patterns(sequences.ravel(), times.ravel(), items.ravel(), min_support=0.01)
