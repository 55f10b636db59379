"""Scores of predictions, and ways to validate a model."""

from typing import Any

import numpy as np
import polars as pl

import splaydb

from .checks import flat, same, shows
from .entries import Runner, entry, scipy, sklearn
from .inputs import EXAMPLES, NARROW_EXAMPLES, PREDICTIONS, Inputs


def _metric(name: str, theirs: str, arguments: str, by_numpy: Runner | None = None) -> None:
    def peer(d: Inputs) -> float:
        return getattr(sklearn.metrics, theirs)(*(getattr(d, x) for x in arguments.split()))

    peers = {"scikit-learn": peer} | ({"NumPy": by_numpy} if by_numpy else {})
    entry(name, PREDICTIONS, arguments, peers)


def _mse(d: Inputs) -> float:
    return (errors := d.y - d.fitted) @ errors / len(errors)


_metric("accuracy", "accuracy_score", "label guess", lambda d: np.mean(d.label == d.guess))
for _name in ("f1_score", "precision_score", "recall_score"):
    _metric(_name, _name, "label guess")
_metric("matthews", "matthews_corrcoef", "label guess")
_metric("auc", "roc_auc_score", "label chance")
_metric("log_loss", "log_loss", "label chance")
_metric("mae", "mean_absolute_error", "y fitted", lambda d: np.abs(d.y - d.fitted).mean())
_metric("mse", "mean_squared_error", "y fitted", _mse)
_metric("rmse", "root_mean_squared_error", "y fitted", lambda d: _mse(d) ** 0.5)
_metric("r2", "r2_score", "y fitted", lambda d: 1 - _mse(d) / d.y.var())


def _confusion(d: Inputs) -> np.ndarray:
    return sklearn.metrics.confusion_matrix(d.label, d.guess)


def _same_cells(ours: pl.DataFrame, theirs: np.ndarray, d: Inputs) -> None:
    same("count")(ours.drop_nulls(), theirs, d)


def _roc(d: Inputs) -> np.ndarray:
    return sklearn.metrics.roc_curve(d.label, d.chance, drop_intermediate=False)[1]


def _purity(d: Inputs) -> float:
    return sklearn.metrics.cluster.contingency_matrix(d.label, d.guess).max(0).sum() / len(d.label)


entry("confusion_matrix", PREDICTIONS, "label guess", {"scikit-learn": _confusion}, _same_cells)
_peer = {"scikit-learn": lambda d: [f" {count}" for count in _confusion(d).ravel()]}
entry("confusion_table", PREDICTIONS, "label guess", _peer, shows)
_peer = {"scikit-learn": _roc}
entry("roc_curve", PREDICTIONS, "label chance", _peer, same("true_positive_rate"))
entry("cluster_accuracy", PREDICTIONS, "label guess", {"scikit-learn": _purity})

_RIDGE, _ALPHAS = {"model": "ridge", "standardize": False}, [0.01, 0.03, 0.1, 0.3, 1.0, 3.0]
_TRAIN, _EVERY, _PARTS = 200, 21, {"train": 0.8, "test": 0.2}


def _folds(d: Inputs) -> np.ndarray:
    return sklearn.model_selection.cross_val_score(sklearn.linear_model.Ridge(), d.X, d.y)


def _search(name: str, theirs: str, within: float, their_options: Any, **options: Any) -> None:
    def peer(d: Inputs) -> float:
        kind, model = getattr(sklearn.model_selection, theirs), sklearn.linear_model.Ridge()
        search = kind(model, {"alpha": _ALPHAS}, refit=False, **their_options)
        return search.fit(d.X, d.y).best_score_

    def check(ours: pl.DataFrame, theirs: float, d: Inputs) -> None:
        same("score", within)(ours.head(1), theirs, d)

    options |= _RIDGE | {"alpha": _ALPHAS}
    entry(name, EXAMPLES.to(50_000), "X y", {"scikit-learn": peer}, check, **options)


def _both_normal(ours: Any, theirs: Any, _: Inputs) -> None:
    assert scipy.stats.ks_2samp(flat(ours), theirs).pvalue > 0.001


def _walk(d: Inputs) -> np.ndarray:
    out = np.full(len(d.y), np.nan)
    for t in range(_TRAIN, len(out), _EVERY):
        model = sklearn.linear_model.Ridge().fit(d.X[t - _TRAIN : t], d.y[t - _TRAIN : t])
        out[t : t + _EVERY] = model.predict(d.X[t : t + _EVERY])
    return out


def _as_many_train(ours: Any, theirs: list[np.ndarray], _: Inputs) -> None:
    count = len(ours["train"]) if isinstance(ours, dict) else np.sum(flat(ours) == "train")
    assert count == len(theirs[0]), count


entry("cross_validate", EXAMPLES, "X y", {"scikit-learn": _folds}, same("score"), **_RIDGE)
_search("grid_search", "GridSearchCV", 1e-7, {})
_search("random_search", "RandomizedSearchCV", 1e-3, {"n_iter": 3, "random_state": 0}, tries=3)
_options = _RIDGE | {"train": _TRAIN, "every": _EVERY}
entry("walk_forward", NARROW_EXAMPLES.to(10_000), "X y", {"scikit-learn": _walk}, **_options)
_peer = {"NumPy": lambda d: np.random.default_rng(0).standard_normal(len(d.t))}
entry("random_normal", NARROW_EXAMPLES, "t", _peer, _both_normal)
entry(
    "split_rows",
    NARROW_EXAMPLES,
    "",
    {"scikit-learn": lambda d: sklearn.model_selection.train_test_split(d.t, train_size=0.8)},
    _as_many_train,
    python=lambda d: splaydb.ml.split_rows(d.t, shuffle=True, **_PARTS),
    shuffle=True,
    **_PARTS,
)
