"""Recommenders, graphs and baskets. The peers start from their sparse or one-hot matrices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from .. import graph_cases
from ..recommender_cases import als_cost, ratings, their_als
from .checks import agree, as_good, plain, same
from .entries import NO_PEER, Fitting, Library, Runner, entry, scipy
from .inputs import EDGES, SALES, VISITS, Inputs, Source, features

mlxtend, als = Library("mlxtend.frequent_patterns"), Library("implicit.cpu.als")
neighbours = Library("implicit.nearest_neighbours")
_RANK, _FITTED_ON = 32, 200_000


def _ratings(count: int) -> pl.DataFrame:
    """Ids have no gaps, so that they are the peers' rows and columns."""
    frame = ratings(count).with_columns(pl.col("user", "item").rank("dense").cast(pl.Int64) - 1)
    return frame.with_columns(liked=pl.col("rating") > 3)


def _with_features(count: int) -> pl.DataFrame:
    frame = _ratings(count)
    of_items = np.random.default_rng(0).normal(size=(count, 5))
    return frame.with_columns(**features(of_items[frame["item"]]))


def _asked(count: int) -> dict[str, np.ndarray]:
    """Ids that a model of `_FITTED_ON` ratings knows."""
    user, item = np.random.default_rng(0).integers(3000, size=(2, count))
    return {"user": user, "item": item}


RATINGS, ASKED = Source(_ratings, 2000, _FITTED_ON), Source(_asked, 10, 3000)
_RATED = "user item rating"


def _confidences(d: Inputs) -> Any:
    return scipy.sparse.csr_matrix((1 + d.rating, (d.user, d.item)), dtype=np.float32)


def _als_score(model: Any, d: Inputs) -> float:
    if hasattr(model, "user_factors"):
        return -als_cost(model.user_factors, model.item_factors, d.theirs)
    return -als_cost(model.user_factors_, model.item_factors_, d.theirs)


def _neighbourhood(side: str, other: str) -> None:
    def centred(d: Inputs) -> Any:
        ids, others = getattr(d, side), getattr(d, other)
        means = np.bincount(ids, d.rating) / np.bincount(ids)
        cells = scipy.sparse.csr_matrix((d.rating - means[ids], (others, ids)))
        cells.eliminate_zeros()  # or the peer divides by a length of 0
        return cells

    def fit(d: Inputs) -> Any:
        model = neighbours.CosineRecommender(K=30)
        model.fit(d.theirs, show_progress=False)
        return model.similarity

    def check(ours: Any, theirs: Any, d: Inputs) -> None:
        busiest = int(np.bincount(getattr(d, side)).argmax())
        found = getattr(ours, f"similar_{side}s")(busiest, k=3)
        same("similarity", 1e-5)(found, np.sort(theirs[busiest].data)[::-1][1:4], d)

    entry(f"fit_{side}_{side}", RATINGS, _RATED, {"implicit": fit}, check, theirs=centred)


def _ridges(d: Inputs) -> np.ndarray:
    """Each user's intercept and weights."""
    rows = np.arange(len(d.user) + 1)
    by_user = scipy.sparse.csc_array((np.ones(len(d.user)), d.user, rows))
    X = np.column_stack([np.ones(len(d.user)), d.X])
    products = np.stack([by_user @ (X * column[:, None]) for column in X.T], axis=1)
    products += np.diag([0, *[1] * d.X.shape[1]])
    return np.linalg.solve(products, (by_user @ (X * d.rating[:, None]))[..., None])[..., 0]


def _same_ridges(ours: Any, theirs: np.ndarray, d: Inputs) -> None:
    expected = theirs[d.user, 0] + (theirs[d.user, 1:] * d.X).sum(axis=1)
    same(None, 1e-4)(ours.predict(d.user, d.item), expected, d)


_peer = {"implicit": lambda d: their_als(_RANK, d.theirs)}
entry("fit_implicit_als", RATINGS, _RATED, _peer, as_good(_als_score), theirs=_confidences)
_neighbourhood("user", "item")
_neighbourhood("item", "user")
entry("fit_matrix_factorization", RATINGS, _RATED, NO_PEER)
entry("fit_svd_plus_plus", RATINGS, _RATED, NO_PEER)
entry("fit_logistic_factorization", RATINGS, "user item liked", NO_PEER)
_CONTENT = Source(_with_features, 2000, _FITTED_ON)
entry("fit_content_based", _CONTENT, f"X {_RATED}", {"SciPy": _ridges}, _same_ridges)
entry("user_weights", _CONTENT, "", NO_PEER, of=Fitting("fit_content_based"))


def _with_our_factors(d: Inputs) -> tuple[Any, Any]:
    model = als.AlternatingLeastSquares(_RANK)
    model.user_factors, model.item_factors = d.model.user_factors_, d.model.item_factors_
    return model, _confidences(d.training[0])


def _method(
    name: str, source: Source, ids: str, peers: Mapping[str, Runner], field: str | None, **more: Any
) -> None:
    fitting = Fitting("fit_implicit_als", _FITTED_ON if ids else None)
    entry(name, source, ids, peers, same(field, 1e-3), of=fitting, theirs=_with_our_factors, **more)


def _scores(d: Inputs) -> np.ndarray:
    users, items = d.model.user_factors_, d.model.item_factors_
    return np.einsum("ij,ij->i", users.take(d.user, 0), items.take(d.item, 0))


def _best(d: Inputs, users: np.ndarray) -> np.ndarray:
    model, seen = d.theirs
    return model.recommend(users, seen[users], N=10)[1]


_method(
    "predict_rating",
    ASKED.to(1_000_000, 1000),
    "user item",
    {"NumPy": _scores},
    None,
    python=lambda d: d.model.predict(d.user, d.item),
)
_method("recommend", ASKED, "user", {"implicit": lambda d: _best(d, d.user)}, "score")
_peer = {"implicit": lambda d: _best(d, np.arange(len(d.model.users_)))}
_method("recommend_all", RATINGS, "", _peer, "score")
_peer = {"implicit": lambda d: d.theirs[0].similar_items(d.item, N=11)[1][:, 1:]}
_method("similar_items", ASKED, "item", _peer, "similarity")
_peer = {"implicit": lambda d: d.theirs[0].similar_users(d.user, N=11)[1][:, 1:]}
_method("similar_users", ASKED, "user", _peer, "similarity")


def _google(d: Inputs) -> tuple[np.ndarray, ...]:
    """The three columns of our result."""
    nodes = d.source.max() + 1
    links = np.bincount(d.source * nodes + d.target, d.w, nodes * nodes).reshape(nodes, nodes)
    chances, ids = (
        links * (0.85 / links.sum(axis=1, keepdims=True)) + 0.15 / nodes,
        np.arange(nodes),
    )
    return np.repeat(ids, nodes), np.tile(ids, nodes), chances.ravel()


def _itemsets(d: Inputs) -> Any:
    return mlxtend.fpgrowth(d.theirs, 0.01)


_peer = {"scikit-network": lambda d: graph_cases.their_ranks(d.source, d.target, d.w)}
entry("pagerank", EDGES, "source target w", _peer, plain(graph_cases.same_ranks))
_check = agree(lambda columns, _: np.stack(list(columns)))
entry("google_matrix", EDGES.to(10_000), "source target w", {"NumPy": _google}, _check)
for _name, _mine, _check in [
    ("frequent_itemsets", _itemsets, graph_cases.same_itemsets),
    (
        "association_rules",
        lambda d: mlxtend.association_rules(_itemsets(d), len(d.theirs), min_threshold=0.5),
        graph_cases.same_rules,
    ),
]:
    _one_hot = {"theirs": lambda d: graph_cases.one_hot(int(d.basket[-1]) + 1)}
    entry(_name, SALES, "basket item", {"mlxtend": _mine}, plain(_check), **_one_hot)
entry("sequential_patterns", VISITS, "sequence step item", NO_PEER, min_support=0.02)
