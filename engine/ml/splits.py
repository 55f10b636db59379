"""Splitting rows into named parts, such as train and test."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from ..arrays import Groups
from ..chance import mixed
from ..errors import DataError, OptionError
from ..in_order import PerRow
from ..jit import kernel
from ..labels import Labels
from ..memory import address_of, words
from ..numbering import numbered
from ..options import NonNegative, OpenOptions, Option, Seed

_WEIGHT = Option(
    inspect.Parameter("weight", inspect.Parameter.KEYWORD_ONLY, annotation=NonNegative)
)
_NO_STRATA = np.empty(0, np.int64)


class _Split(PerRow):
    def __init__(self, compute: Callable[..., np.ndarray]) -> None:
        super().__init__(compute.__name__, ["strata"], compute, optional=1)
        self.compute, self.options = compute, OpenOptions(self.name, compute)
        self.kinds, self.returns = [Labels], str
        self.__signature__ = inspect.signature(self.__call__)

    @property
    def usage(self) -> str:
        options = "train := 0.8, test := 0.2, …, shuffle := false, seed := 0"
        return f"{self.name}([strata, ]{options}){self._after}"

    def _parts(self, options: Mapping[str, Any]) -> list[str]:
        weights = {name: x for name, x in options.items() if name not in self.options.by_name}
        _cumulative(weights)
        return list(weights)

    def settled(self, options: dict[str, Any], given: int) -> Self:
        self._parts(options)
        return self

    def of_rows(
        self, columns: Sequence[Any], offsets: np.ndarray, options: dict[str, Any]
    ) -> pl.Series:
        parts = self.compute(Groups(columns[0].codes, offsets), **options)
        return pl.Series(values=self._parts(options))[parts]

    def __call__(
        self,
        rows: Any,
        strata: Any = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
        **weights: float,
    ) -> dict[str, Any]:
        """Each part of a data frame or an array. For a count of rows, each part's row numbers."""
        options = self.options.checked({"shuffle": shuffle, "seed": seed, **weights})
        if isinstance(rows, Integral | list | tuple):
            rows = np.arange(int(rows)) if isinstance(rows, Integral) else np.asarray(rows)
        elif isinstance(rows, Mapping):
            rows = pl.DataFrame(rows)
        codes = _NO_STRATA if strata is None else Labels.of(strata, "strata").codes
        if strata is not None and len(codes) != len(rows):
            raise DataError(f"{self.name}: there are {len(codes):,} strata for {len(rows):,} rows")
        parts = self.compute(Groups(codes, np.array([0, len(rows)])), **options)
        take = (
            rows.take if hasattr(rows, "take") and not hasattr(rows, "flat") else rows.__getitem__
        )
        return {name: take(_rows_of(parts, i)) for i, name in enumerate(weights)}


def _cumulative(weights: Mapping[str, Any]) -> list[int]:
    """Their running totals in some unit, exactly: in doubles, 0.7 + 0.1 is less than 0.8."""
    checked = [_WEIGHT.checked(f"split_rows: {name}", x) for name, x in weights.items()]
    if len(checked) < 2 or not any(checked):
        example = "such as train := 0.8, test := 0.2"
        raise OptionError(f"split_rows needs the weights of two or more parts, {example}")
    ratios = [Decimal(repr(weight)).as_integer_ratio() for weight in checked]
    unit = math.lcm(*(below for _, below in ratios))
    return list(accumulate(above * unit // below for above, below in ratios))


@_Split
def split_rows(
    strata: Groups, *, shuffle: bool = False, seed: Seed = 0, **weights: Any
) -> np.ndarray:
    """The name of each row's part, when the rows are split in proportion to named weights.

    The parts follow each other as they are written, and each ends at the floor of its cumulative
    share. With `shuffle`, `seed` decides which rows each part gets. With `strata`, such as the
    class, the rows of each of its values are split on their own.

    Example:
        SELECT sym, date, split_rows(train := 3, test := 1) OVER (PARTITION BY sym ORDER BY date)
        FROM daily
    """
    totals, (codes, offsets) = _cumulative(weights), strata
    sizes = offsets[1:] - offsets[:-1]
    if len(codes) and (highest := int(codes.max())) > codes.min():
        # A deck is the rows of one group and one stratum.
        decks, _ = numbered(np.repeat(np.arange(len(sizes)) * (highest + 2), sizes) + codes)
        sizes = np.bincount(decks)
    else:
        decks = _NO_STRATA
    ends = {size: [size * total // totals[-1] for total in totals] for size in set(sizes.tolist())}
    left = np.array([ends[size] for size in sizes.tolist()], np.int64).reshape(-1, len(totals))
    parts = np.empty(offsets[-1], np.uint32)
    _deal(decks, offsets, left, shuffle, seed, parts)
    return parts


@kernel
def _deal(
    decks: np.ndarray,
    offsets: np.ndarray,
    left: np.ndarray,
    shuffle: bool,
    seed: int,
    out: np.ndarray,
) -> None:
    """Each row takes one of its deck's places that are `left`, which are counted up to each part.

    Taking any at random has the effect of a shuffle, and moves no row.
    """
    last, stream = left.shape[1] - 1, mixed(np.uint64(seed))
    for group in range(len(offsets) - 1):
        first = offsets[group]
        for row in range(np.uint64(first), np.uint64(offsets[group + 1])):
            ends = words(address_of(left) + left.strides[0] * (decks[row] if len(decks) else group))
            bits = np.int64(mixed(stream + row - np.uint64(first)) >> np.uint64(11))
            place, passed = int(bits * 2.0**-53 * ends[last]) * shuffle, 0
            ends[last] -= 1
            for part in range(last):
                is_before = np.int64(ends[part] <= place)
                passed, ends[part] = passed + is_before, ends[part] - 1 + is_before
            out[row] = passed


@kernel
def _rows_of(parts: np.ndarray, part: int) -> np.ndarray:
    """`np.flatnonzero(parts == part)`, with no branch for a shuffle to mislead."""
    out, count = np.empty(len(parts) + 1, np.int64), np.uint64(0)
    for row in range(np.uint64(len(parts))):
        out[count] = row
        count += np.uint64(parts[row] == part)
    return out[: np.int64(count)]
