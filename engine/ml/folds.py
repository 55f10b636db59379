"""Folds of rows, and what a model predicts for each after learning from other rows alone."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ..arrays import offsets_of
from ..errors import Error
from ..parallel import stop_flag
from ..progress import progress
from ..ticks.gathering import row_numbers
from .model import Model
from .roles import Classifier
from .training import Examples

Method = Literal["ordered", "forward", "shuffled", "stratified"]
# One call of `learn` gets this many values to learn from, unless two folds hold more.
_CELLS_AT_ONCE, _FOLDS_AT_ONCE = 2**20, 1024


class Folds(NamedTuple):
    """A fold tests `start` to `stop`. It learns from `first` to `last`, and `again` to `end`."""

    group: np.ndarray
    first: np.ndarray
    last: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    again: np.ndarray
    end: np.ndarray

    @property
    def trained(self) -> np.ndarray:
        return self.last - self.first + self.end - self.again

    def batches(self, width: int) -> Iterator["Folds"]:
        cells, done = offsets_of(self.trained * width), 0
        while done < len(self.group):
            most = int(cells.searchsorted(cells[done] + _CELLS_AT_ONCE))
            stop = min(max(most, done + 2), done + _FOLDS_AT_ONCE)
            yield Folds(*(column[done:stop] for column in self))
            done = stop


def _left_out(gap: int) -> int:
    """A target that is known one row later leaves no row out. No row learns from its own."""
    return max(gap - 1, 0)


def walking(offsets: np.ndarray, train: int, every: int, gap: int, expanding: bool) -> Folds:
    lead = train + _left_out(gap)
    counts = np.maximum(-((lead - np.diff(offsets)) // every), 0)
    group = np.repeat(np.arange(len(counts)), counts)
    start = offsets[group] + lead + every * (np.arange(len(group)) - offsets_of(counts)[group])
    last, stop = start - _left_out(gap), np.minimum(start + every, offsets[group + 1])
    return Folds(
        group, offsets[group] if expanding else last - train, last, start, stop, stop, stop
    )


def k_folds(offsets: np.ndarray, k: int, gap: int, forward: bool) -> Folds:
    """As scikit-learn's KFold or TimeSeriesSplit cuts them. A group of too few rows has none."""
    groups = np.flatnonzero(np.diff(offsets) >= k + forward)
    group, fold = np.repeat(groups, k), np.tile(np.arange(k), len(groups))
    first, end = offsets[group], offsets[group + 1]
    size, spare = np.divmod(end - first, k + forward)
    start = first + (
        spare + (fold + 1) * size if forward else fold * size + np.minimum(fold, spare)
    )
    stop = start + size + (not forward) * (fold < spare)
    last = np.maximum(start - _left_out(gap), first)
    again = end if forward else np.minimum(stop + _left_out(gap), end)
    return Folds(group, first, last, start, stop, again, end)


def dealt(examples: Examples, k: int, seed: int, stratified: bool) -> Examples:
    """Each group's rows shuffled, whatever order they came in, for `k_folds` to cut."""
    examples, orders = examples.in_content_order(), []
    for first, count in zip(examples.offsets, np.diff(examples.offsets), strict=False):
        order = first + np.random.default_rng(seed).permutation(count)
        if stratified:
            strata = examples.target[order]
            if examples.classes is None:  # each k numbers that are next in size are one stratum
                strata = strata.argsort(kind="stable").argsort() // k
            order = order[strata.argsort(kind="stable")]
            order = order[(np.arange(count) % k).argsort(kind="stable")]
        orders.append(order)
    return examples.take(np.concatenate(orders), examples.offsets)


def held_out(model: Model, examples: Examples, folds: Folds, chances: bool = False) -> np.ndarray:
    """For each row, the prediction or each class's chance. NaN if it is in no fold that fits.

    A class is its place among those of all the examples, though a fit sees only its own.
    """
    values, classes = examples.features.values, examples.classes
    out = np.full((len(values), len(classes) if chances and classes is not None else 1), np.nan)
    model_of, stop = type(model).of, stop_flag()
    with progress(f"{len(folds.group):,} fits", len(folds.group)) as done:
        for batch in folds.batches(values.shape[1] + 1):
            starts = np.column_stack([batch.first, batch.again]).ravel()
            lengths = np.column_stack([batch.last, batch.end]).ravel() - starts
            learnt = examples.take(row_numbers(starts, lengths), offsets_of(batch.trained))
            fits, places = model.fit_groups(learnt), _Places()
            for fit, start, end in zip(
                fits, batch.start.tolist(), batch.stop.tolist(), strict=True
            ):
                if fit is not None:
                    rows = slice(start, end)
                    _predict(model_of(fit), examples, rows, chances, places, out[rows])
            done += len(fits)
            if stop[0]:
                raise Error("interrupted")
    return out


class _Places:
    """Where some labels are among others. Many fits share their labels, so it remembers."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], np.ndarray] = {}

    def __call__(self, labels: pl.Series, among: pl.Series) -> np.ndarray:
        """NaN for one that is missing, and once more at the end."""
        if (key := (id(labels), id(among))) not in self._known:
            place_of = {label: i for i, label in enumerate(among.to_physical())}
            found = [place_of.get(label, np.nan) for label in labels.to_physical()]
            self._known[key] = np.array([*found, np.nan])
        return self._known[key]

    def moved(self, codes: np.ndarray, labels: pl.Series, among: pl.Series) -> np.ndarray:
        return self(labels, among)[np.fmin(codes, len(labels)).astype(np.intp)]


def _predict(
    model: Model, examples: Examples, rows: slice, chances: bool, places: _Places, out: np.ndarray
) -> None:
    values, _, categories = examples.features
    values = values[rows].copy() if categories else values[rows]
    for j, own in model.categories.items() if categories else ():
        values[:, j] = places.moved(values[:, j], categories[j], own)
    if examples.classes is None or not isinstance(model, Classifier):
        out[:] = model.for_users_rows(model.predictor())(values)
    elif chances:
        found = model.for_users_rows(model.probabilities())(values)
        out[:] = found[:, :1] * 0
        out[:, places(model.classes(), examples.classes)[:-1].astype(np.intp)] = found
    else:
        found = model.for_users_rows(model.predictor())(values)
        out[:] = places.moved(found, model.classes(), examples.classes)
