"""Trees and their ensembles, from Python and in SQL. In SQL, the peer starts from arrays."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

import splaydb
from splaydb import ml

from .harness import Race, case
from .learning import FEATURES, WIDTH, Sample, as_good, classification, regression, stored
from .stores import Stores

_BOOSTED = {"trees": 100, "max_leaves": 31}
_STORED_ROWS = 10_000_000


def _scikit_learn(name: str, **options: Any) -> dict[str, Any]:
    from sklearn import ensemble, tree

    kind = getattr(tree if name.startswith("Decision") else ensemble, name)
    return {"scikit-learn": kind(random_state=0, **options)}


def _boosters() -> dict[str, Any]:
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    same = {"n_estimators": 100, "learning_rate": 0.1, "reg_lambda": 1}
    return {
        "LightGBM": LGBMClassifier(**same, num_leaves=31, verbose=-1, force_row_wise=True),
        "XGBoost": XGBClassifier(**same, max_leaves=31, max_depth=0, grow_policy="lossguide"),
    }


def _one(ours: Any, peers: Mapping[str, Any], **options: Any) -> Race:
    X, y, *_ = sample = classification()
    named = "".join(f", {name} := {value}" for name, value in options.items())
    query = f"SELECT fit_{ours.kind}({FEATURES}, label{named}) FROM train"
    return Race(
        lambda: ours(**options).fit(X, y),
        {name: lambda peer=peer: peer.fit(X, y) for name, peer in peers.items()},
        as_good(sample, 0.005),
    ).and_sql(lambda: stored().sql(query))


def _loops(sample: Sample, fits: int, peers: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    groups = sample.groups()[:fits]

    def loop(peer: Any) -> Callable[[], Any]:
        options = peer.get_params()
        return lambda: [type(peer)(**options).fit(*group) for group in groups]

    return {name: loop(peer) for name, peer in peers.items()}


def _small(ours: Any, peers: Mapping[str, Any], fits: int) -> Race:
    loops = _loops(classification(), fits, {"ours": ours, **peers})
    return Race(loops.pop("ours"), loops, as_good(classification(), 0.01))


def _forest() -> dict[str, Any]:
    return _scikit_learn("RandomForestClassifier", n_estimators=20, n_jobs=-1)


def _adaboost() -> dict[str, Any]:
    return _scikit_learn("AdaBoostClassifier", n_estimators=20)


@case
def tree(stores: Stores) -> Race:
    """a full tree of two classes on 200,000 rows of 20 features"""
    return _one(ml.TreeClassifier, _scikit_learn("DecisionTreeClassifier"))


@case
def tree_small(stores: Stores) -> Race:
    """100 trees of 400 rows, one call each"""
    return _small(ml.TreeClassifier(), _scikit_learn("DecisionTreeClassifier"), 100)


def _by_group(sample: Sample, fit: str, theirs: str) -> Race:
    query = f"SELECT {fit} FROM train GROUP BY g ORDER BY g"
    loops = _loops(sample, 500, _scikit_learn(theirs))
    return Race(lambda: stored().sql(query), loops, as_good(sample, 0.02))


@case
def tree_groups(stores: Stores) -> Race:
    """500 trees of classes, of 400 rows, by GROUP BY against a loop"""
    fit = f"fit_tree_classifier({FEATURES}, label)"
    return _by_group(classification(), fit, "DecisionTreeClassifier")


@case
def tree_number_groups(stores: Stores) -> Race:
    """the same with trees of numbers"""
    return _by_group(regression(), f"fit_tree_regressor({FEATURES}, y)", "DecisionTreeRegressor")


@case
def forest(stores: Stores) -> Race:
    """a forest of 20 on 200,000 rows; only ours also scores out of bag"""
    return _one(ml.ForestClassifier, _forest(), trees=20)


@case
def forest_small(stores: Stores) -> Race:
    """20 such forests of 400 rows, one call each; the peer is quicker on one thread"""
    peers = _scikit_learn("RandomForestClassifier", n_estimators=20)
    return _small(ml.ForestClassifier(trees=20), peers, 20)


@case
def adaboost(stores: Stores) -> Race:
    """AdaBoost of 20 stumps on 200,000 rows"""
    return _one(ml.AdaBoostClassifier, _adaboost(), trees=20)


@case
def adaboost_small(stores: Stores) -> Race:
    """20 such fits of 400 rows, one call each"""
    return _small(ml.AdaBoostClassifier(trees=20), _adaboost(), 20)


@case
def boosting(stores: Stores) -> Race:
    """gradient boosting of 100 trees of 31 leaves on 200,000 rows"""
    return _one(ml.BoostingClassifier, _boosters(), **_BOOSTED)


@case
def boosting_small(stores: Stores) -> Race:
    """10 such fits of 400 rows, one call each, with XGBoost's least weight of a leaf"""
    return _small(ml.BoostingClassifier(**_BOOSTED, min_leaf_weight=1), _boosters(), 10)


@cache
def _boosted() -> tuple[Any, dict[str, Any]]:
    X, y, *_ = classification()
    peers = {name: peer.fit(X, y) for name, peer in _boosters().items()}
    return ml.BoostingClassifier(**_BOOSTED).fit(X, y), peers


@case
def boosting_predict(stores: Stores) -> Race:
    """its probabilities for 50,000 rows"""
    (ours, peers), (*_, X, y) = _boosted(), classification()

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        assert np.mean(ours.argmax(axis=1) == y) >= np.mean(theirs.argmax(axis=1) == y) - 0.005

    runs = {name: lambda peer=peer: peer.predict_proba(X) for name, peer in peers.items()}
    return Race(lambda: ours.predict_proba(X), runs, check)


@case
def boosting_stored(stores: Stores) -> Race:
    """its classes for 10 million stored rows, against reading them and calling the faster peer"""
    (ours, peers), db, rng = _boosted(), splaydb.connect(), np.random.default_rng(1)
    for _ in range(10):
        columns = rng.standard_normal((WIDTH, _STORED_ROWS // 10), np.float32)
        db.write("t", {f"x{i}": column for i, column in enumerate(columns)})
    query = f"SELECT avg(predict($model, {FEATURES})) FROM t"
    return Race(
        lambda: db.sql(query, {"model": ours}).item(),
        {"XGBoost": lambda: peers["XGBoost"].predict(db["t"].read().to_numpy(order="c")).mean()},
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=0.005),
    )
