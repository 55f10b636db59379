"""PageRank on 10 million edges, and itemsets and rules of 100,000 baskets."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

import splaydb

from .harness import Race, case
from .stores import Stores

_NODES, _EDGES, _TOLERANCE = 1_000_000, 10_000_000, 1e-10
_BASKETS, _ITEMS, _HABITS = 100_000, 1000, 500
_LIMITS = {"min_support": 0.002, "min_confidence": 0.5}


@cache
def edges(count: int = _EDGES) -> dict[str, np.ndarray]:
    """Degrees are skewed, and every node has an edge from it. The ids and the rows are shuffled.

    scikit-network treats dangling nodes in a way of its own, so there are none.
    """
    rng, nodes = np.random.default_rng(0), count * _NODES // _EDGES
    source, target = (nodes * rng.random((2, count)) ** [[2], [3]]).astype(np.int64)
    source[:nodes] = np.arange(nodes)
    ids, order = rng.permutation(nodes), rng.permutation(count)
    return {"source": ids[source[order]], "target": ids[target], "w": rng.exponential(size=count)}


@cache
def _hashed_edges() -> dict[str, np.ndarray]:
    ids = np.sort(np.random.default_rng(1).integers(2**63, size=_NODES))
    return {end: ids[edges()[end]] for end in ("source", "target")}


@cache
def sales(baskets: int = _BASKETS) -> dict[str, np.ndarray]:
    """Each basket has most of the items of three habits, some of which are far more common."""
    rng = np.random.default_rng(0)
    habits = (_ITEMS * rng.random((_HABITS, 5)) ** 1.5).astype(np.int64)
    items = habits[(_HABITS * rng.random((baskets, 3)) ** 1.5).astype(np.int64)]
    items = items.reshape(baskets, -1)
    is_bought = rng.random(items.shape) < 0.7
    is_bought[:, 0] = True
    return {"basket": np.nonzero(is_bought)[0], "item": items[is_bought]}


@cache
def _stored(columns: Callable[[], dict[str, np.ndarray]]) -> splaydb.Database:
    db = splaydb.connect()
    db.write("t", columns())
    return db


def _query(columns: Callable[[], dict[str, np.ndarray]], call: str) -> Callable[[], pl.DataFrame]:
    return lambda: _stored(columns).sql(f"SELECT unnest({call}, recursive := true) FROM t")


def their_ranks(source: np.ndarray, target: np.ndarray, weight: Any = None) -> np.ndarray:
    from scipy.sparse import csr_matrix
    from sknetwork.ranking import PageRank

    # Its own from_edge_list is slower.
    weight = np.ones(len(source)) if weight is None else weight
    matrix = csr_matrix((weight, (source, target)), (len(source) * _NODES // _EDGES,) * 2)
    return PageRank(n_iter=1000, tol=_TOLERANCE).fit_predict(matrix)


def _their_plain_ranks() -> np.ndarray:
    return their_ranks(edges()["source"], edges()["target"])


def same_ranks(found: pl.DataFrame, expected: np.ndarray) -> None:
    assert np.abs(found.sort("node")["rank"].to_numpy() - expected).sum() < 10 * _TOLERANCE


def _ranks_race(ours: Callable[[], pl.DataFrame], theirs: Callable[[], np.ndarray]) -> Race:
    return Race(ours, {"scikit-network": theirs}, same_ranks)


@case
def pagerank(stores: Stores) -> Race:
    """PageRank of 1M nodes from 10M edges, to a change of 1e-10"""
    return _ranks_race(
        lambda: splaydb.ml.pagerank(edges()["source"], edges()["target"]), _their_plain_ranks
    ).and_sql(_query(edges, "pagerank(source, target)"))


@case
def pagerank_weighted(stores: Stores) -> Race:
    """the same with weights, in SQL"""
    return _ranks_race(
        _query(edges, "pagerank(source, target, w)"), lambda: their_ranks(*edges().values())
    )


@case
def pagerank_hashed(stores: Stores) -> Race:
    """the same without weights and with random 64-bit ids, which pandas numbers for the peer"""

    def theirs() -> np.ndarray:
        import pandas as pd

        codes, ids = pd.factorize(np.concatenate(list(_hashed_edges().values())))
        return their_ranks(*np.split(codes, 2))[np.argsort(ids)]

    return _ranks_race(_query(_hashed_edges, "pagerank(source, target)"), theirs)


@cache
def one_hot(baskets: int = _BASKETS) -> Any:
    import pandas as pd

    table, sold = np.zeros((baskets, _ITEMS), np.bool_), sales(baskets)
    table[sold["basket"], sold["item"]] = True
    return pd.DataFrame(table)


def _their_itemsets() -> Any:
    from mlxtend.frequent_patterns import fpgrowth

    # Its apriori takes half as long again, even with low_memory.
    return fpgrowth(one_hot(), _LIMITS["min_support"])


def _their_rules() -> Any:
    from mlxtend.frequent_patterns import association_rules

    return association_rules(_their_itemsets(), _BASKETS, min_threshold=_LIMITS["min_confidence"])


def same_itemsets(ours: pl.DataFrame, theirs: Any) -> None:
    found = dict(zip(map(frozenset, ours["items"].to_list()), ours["support"], strict=True))
    assert found == dict(zip(theirs["itemsets"], theirs["support"], strict=True))


def same_rules(ours: pl.DataFrame, theirs: Any) -> None:
    lifts = {(frozenset(row[0]), frozenset(row[1])): row[-1] for row in ours.rows()}
    sides = list(zip(theirs["antecedents"], theirs["consequents"], strict=True))
    assert lifts.keys() == set(sides)
    np.testing.assert_allclose([lifts[side] for side in sides], theirs["lift"])


@case
def rules(stores: Stores) -> Race:
    """itemsets at 0.2% of 100,000 baskets, and their rules; the peer gets a one-hot table"""
    limits = ", ".join(f"{name} := {value}" for name, value in _LIMITS.items())
    return Race(
        lambda: splaydb.ml.association_rules(**sales(), **_LIMITS),
        {"mlxtend": _their_rules},
        same_rules,
    ).and_sql(_query(sales, f"association_rules(basket, item, {limits})"))
