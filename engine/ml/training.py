"""From the rows that a fit is given to those that its kernel learns from."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from ..arrays import offsets_of, read_only
from ..chance import mixed
from ..errors import DataError
from ..features import Features
from ..jit import kernel
from ..labels import Labels
from ..limits import afford
from ..parallel import over_rows
from .content_order import content_order

T = TypeVar("T")

# Sums of squares must not overflow.
LARGEST = 1e140
_NONE = read_only(np.empty(0))
_FEW_ONES, _MANY_ONES = 2**12, 2**19
# Most labels occur within so many rows, which spares numbering the rest again.
_EARLY_ROWS = 8192


class Training(NamedTuple):
    """Many groups' rows end to end, which all hold the same classes and categories.

    The arrays are contiguous, read-only and finite. Only a model that takes NULLs sees NaN.
    """

    features: np.ndarray
    # Numbers, or places among the classes. Empty if the model takes no target.
    target: np.ndarray
    # All above 0, and all 1 unless `is_weighted`.
    weights: np.ndarray
    offsets: np.ndarray
    classes: int
    # For each feature, its number of categories, or 0 if it is a number.
    categories: np.ndarray
    is_weighted: bool

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def width(self) -> int:
        return self.features.shape[1]

    @property
    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def between(self, start: int, stop: int) -> "Training":
        """Those rows as one group."""
        features, target, weights = (x[start:stop] for x in self[:3])
        return Training(features, target, weights, np.array([0, stop - start]), *self[4:])

    def shuffled(self, seed: int) -> "Training":
        """Each group's rows in an order that the seed and their number decide."""
        permutation = cache(lambda count: np.random.default_rng(seed).permutation(count))
        order = np.concatenate(list(map(permutation, self.counts.tolist())))
        order += np.repeat(self.offsets[:-1], self.counts)
        features, target, weights = (read_only(x.take(order, axis=0)) for x in self[:3])
        return Training(features, target, weights, *self[3:])

    def summed(self, step: Callable[["Training"], T], merge: Callable[[T, T], T]) -> T:
        """As `Passes.summed`, with all the rows as one part."""
        return step(self)


class Examples(NamedTuple):
    """Many groups' rows as they were given. A column that was not given is empty."""

    features: Features
    target: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    classes: pl.Series | None

    @classmethod
    def of(
        cls,
        offsets: np.ndarray,
        features: Features,
        target: np.ndarray | Labels = _NONE,
        weights: np.ndarray = _NONE,
        has_target: bool = True,
    ) -> "Examples":
        """For a model without a target, the column after the features is the weight."""
        if not has_target:
            assert not isinstance(target, Labels)
            return cls(features, _NONE, target, offsets, None)
        if isinstance(target, Labels):
            return cls(features, target.as_doubles(), weights, offsets, target.values)
        return cls(features, target, weights, offsets, None)

    def take(self, rows: np.ndarray, offsets: np.ndarray) -> "Examples":
        columns = self.features.values, self.target, self.weights
        values, target, weights = (taken(x, rows) if len(x) else x for x in columns)
        features = self.features._replace(values=values)
        return Examples(features, target, weights, offsets, self.classes)

    def between(self, start: int, stop: int) -> "Examples":
        """Those rows as one group."""
        features = self.features._replace(values=self.features.values[start:stop])
        target, weights = self.target[start:stop], self.weights[start:stop]
        return Examples(features, target, weights, np.array([0, stop - start]), self.classes)

    def usable(self, takes_nulls: bool) -> "Examples":
        """Without the rows that lack a value or weigh nothing. An infinity is an error."""
        named = (
            (self.features.values, ""),
            (self.target, "the target"),
            (self.weights, "the weight"),
        )
        odd = [(x.reshape(len(x), -1), name) for x, name in named if len(x) and has_odd(x)]
        if not odd and not len(self.weights):
            return self
        keep = np.ones(self.offsets[-1], np.bool_)
        for x, name in odd:
            if name or not takes_nulls:
                keep &= ~np.isnan(x).any(axis=1)
        for x, name in odd:
            for column in np.flatnonzero((np.abs(x) >= LARGEST)[keep].any(axis=0)).tolist():
                raise too_large(name or self.features.label(column))
        if len(self.weights):
            if (self.weights < 0).any():
                raise negative_weight()
            keep &= self.weights > 0
        if keep.all():
            return self
        return self.take(np.flatnonzero(keep), offsets_of(keep)[self.offsets])

    def _labelled(self) -> list[tuple[np.ndarray, pl.Series]]:
        """Each column of codes, with what they stand for."""
        values, _, categories = self.features
        columns = [(values[:, j], texts) for j, texts in categories.items()]
        return columns if self.classes is None else [*columns, (self.target, self.classes)]

    def by_labels(self) -> Iterator[tuple[np.ndarray, "Examples"]]:
        """Groups that hold the same classes and categories, and their rows with only those."""
        if len(self.offsets) == 2 and self.offsets[1]:
            yield np.zeros(1, np.intp), self.with_own_labels()
            return
        counts = np.diff(self.offsets)
        marks = np.zeros(len(counts), np.uint64)
        for codes, labels in self._labelled():
            seen = np.full(len(labels), -1)
            _mark_labels(read_only(np.ascontiguousarray(codes)), self.offsets, seen, marks)
        for mark in set(marks[counts > 0].tolist()):
            groups, batch = np.flatnonzero((marks == mark) & (counts > 0)), self
            if len(groups) < len(counts):
                offsets = offsets_of(counts[groups])
                shifts = np.repeat(self.offsets[groups] - offsets[:-1], counts[groups])
                batch = self.take(shifts + np.arange(offsets[-1]), offsets)
            yield groups, batch.with_own_labels()

    def with_own_labels(self) -> "Examples":
        def own(codes: np.ndarray, labels: pl.Series) -> Labels:
            return Labels.of_doubles(codes, labels).take(slice(None))

        def starts_with_all(codes: np.ndarray, labels: pl.Series) -> bool:
            return _holds_all(read_only(np.ascontiguousarray(codes[:_EARLY_ROWS])), len(labels))

        values, names, categories = self.features
        if all(starts_with_all(*each) for each in self._labelled()):
            return self
        used = {j: own(values[:, j], texts) for j, texts in categories.items()}
        if changed := [j for j in used if len(used[j].values) < len(categories[j])]:
            values = values.copy()
            values[:, changed] = np.column_stack([used[j].as_doubles() for j in changed])
        features = Features(values, names, {j: labels.values for j, labels in used.items()})
        target = self.target if self.classes is None else own(self.target, self.classes)
        return Examples.of(self.offsets, features, target, self.weights)

    def in_content_order(self) -> "Examples":
        """Each group's rows in an order that their values alone decide."""
        columns = filter(len, [self.features.values, self.target, self.weights])
        return self.take(content_order(list(columns), self.offsets), self.offsets)

    def training(self, takes_categories: bool) -> Training:
        values, _, categories = self.features
        sizes = category_counts(values.shape[1], categories)
        if categories and not takes_categories:
            values = self._one_hot(sizes)
            sizes = np.zeros(values.shape[1], np.int64)
        is_weighted = len(self.weights) > 0
        columns = values, self.target, self.weights if is_weighted else _ones(len(values))
        features, target, weights = (read_only(np.ascontiguousarray(x)) for x in columns)
        classes = 0 if self.classes is None else len(self.classes)
        return Training(features, target, weights, self.offsets, classes, sizes, is_weighted)

    def _one_hot(self, sizes: np.ndarray) -> np.ndarray:
        values, widest = self.features.values, int(sizes.argmax())
        job = f"a column for each of the {sizes[widest]:,} texts of {self.features.label(widest)}"
        afford(16 * len(values) * int(sizes.sum()), job, "leave it out, or use a tree")
        columns = np.hsplit(values, len(sizes))
        for j in np.flatnonzero(sizes):
            columns[j] = np.where(np.isnan(columns[j]), np.nan, columns[j] == np.arange(sizes[j]))
        return np.hstack(columns)


def taken(values: np.ndarray, rows: np.ndarray, room: np.ndarray | None = None) -> np.ndarray:
    """`values[rows]`, on every core, and at the start of any `room`."""
    shape = len(rows), *values.shape[1:]
    out = np.empty(shape, values.dtype) if room is None else room[: len(rows)]
    values, steps = np.ascontiguousarray(values), 10 + 2 * out[:1].size

    def take(start: int, stop: int) -> None:
        values.take(rows[start:stop], 0, out[start:stop], "wrap")  # other modes copy twice

    over_rows(take, len(rows), steps)
    return out


def _ones(count: int) -> np.ndarray:
    """Each part of a long fit would otherwise write its own, in every pass."""
    most = _FEW_ONES if count <= _FEW_ONES else _MANY_ONES
    return _kept_ones(most)[:count] if count <= most else np.ones(count)


@cache
def _kept_ones(count: int) -> np.ndarray:
    return np.ones(count)


def too_large(what: str) -> DataError:
    return DataError(f"{what} holds an infinite value, or one beyond {LARGEST:g}")


def negative_weight() -> DataError:
    return DataError("a weight is negative")


def category_counts(width: int, categories: Mapping[int, pl.Series]) -> np.ndarray:
    counts = np.zeros(width, np.int64)
    for j, texts in categories.items():
        if 0 <= j < width:
            counts[j] = len(texts)
    return counts


def spread_width(width: int, categories: Mapping[int, pl.Series]) -> int:
    """The number of columns once each category has its own."""
    return width + sum(max(len(texts) - 1, 0) for texts in categories.values())


def has_odd(values: np.ndarray) -> bool:
    """Whether any is NULL or too large."""
    flat, found = read_only(values.ravel()), []
    over_rows(lambda a, b: found.append(_has_odd(flat[a:b])), len(flat), 1)
    return any(found)


@kernel
def _has_odd(values: np.ndarray) -> bool:
    odd = 0
    for i in range(np.uint64(len(values))):
        odd += not abs(values[i]) < LARGEST
    return odd > 0


@kernel
def _holds_all(codes: np.ndarray, labels: int) -> bool:
    is_seen, missing = np.zeros(labels, np.bool_), labels
    for code in codes:
        if not math.isnan(code) and not is_seen[int(code)]:
            is_seen[int(code)], missing = True, missing - 1
    return not missing


@kernel
def _mark_labels(codes: np.ndarray, offsets: np.ndarray, seen: np.ndarray, out: np.ndarray) -> None:
    """Mix the set of each group's codes into its mark."""
    for group in range(len(out)):
        mark = mixed(out[group])
        for row in range(offsets[group], offsets[group + 1]):
            if not math.isnan(codes[row]) and seen[int(codes[row])] != group:
                seen[int(codes[row])] = group
                mark += mixed(np.uint64(codes[row]))
        out[group] = mark
