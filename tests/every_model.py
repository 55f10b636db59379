"""Every declared model, with options that make its fit quick."""

import numpy as np
import polars as pl

from splaydb.engine.labels import Labels
from splaydb.engine.ml.model import Fit
from splaydb.engine.registry import FUNCTIONS

# For any model that has an option of that name.
SMALL = {"k": 3, "restarts": 2, "trees": 10, "generations": 5, "population": 100}
# For one kind of model.
SMALL_BY_KIND = {"binomial_mixture": {"trials": 100_000}}

FITS = [FUNCTIONS[name] for name in FUNCTIONS if name.startswith("fit_")]
MODELS = {fit.model.kind: fit.model for fit in FITS if isinstance(fit, Fit)}


def small_options(kind):
    known = MODELS[kind].declaration.options.by_name
    return {name: SMALL[name] for name in SMALL if name in known} | SMALL_BY_KIND.get(kind, {})


def small(kind):
    return MODELS[kind](**small_options(kind))


def in_sql(options):
    """As the end of a call."""
    plain = {name: list(x) if isinstance(x, tuple) else x for name, x in options.items()}
    return "".join(f", {name} := {'NULL' if x is None else repr(x)}" for name, x in plain.items())


def target_of(kind):
    return {None: None, Labels: "label", np.ndarray: "y"}[MODELS[kind].target]


def examples(rows=90, seed=0):
    """The features a, b and c, which is text, and the targets y and label, with a few NULLs."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(0, 4, rows), rng.uniform(0, 1, rows), rng.integers(0, 3, rows)
    y = a + 2 * b + c + rng.normal(0, 0.2, rows)
    label = np.array(["low", "middle", "high"])[np.digitize(y, [3.2, 4.8])]
    frame = pl.DataFrame(
        {"a": a, "b": b, "c": np.array(["p", "q", "r"])[c], "y": y, "label": label}
    )
    t = pl.int_range(pl.len())
    return frame.with_columns(
        pl.when(t % 31 != 7).then(pl.col("b")),
        pl.when(t % 29 != 11).then(pl.col("y", "label")),
        t=t,
    )
