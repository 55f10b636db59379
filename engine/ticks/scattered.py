"""Groups whose rows do not lie together. Each row has the number of its group."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import read_only
from ..jit import kernel
from ..memory import int32s, words
from .cells import EXACT, whole_widths
from .gathering import Chosen
from .ranking import counting_order
from .words import LOWEST, NULL, ODD, TooManyGroups, as_double, as_word, empty, whole_as_double

# A table for so many stays in the nearest cache.
_FEW_GROUPS = 1023
_NAN = 0x7FF8 << 48


@dataclass(frozen=True)
class Scattered:
    numbers: np.ndarray
    # The rows in each group.
    sizes: np.ndarray

    @classmethod
    def between(cls, offsets: np.ndarray) -> "Scattered":
        sizes = offsets[1:] - offsets[:-1]
        return cls(np.arange(len(sizes), dtype=np.int32).repeat(sizes), sizes)

    @cached_property
    def together(self) -> tuple[Chosen, np.ndarray]:
        """The rows in order of group, and the groups' offsets among them."""
        order = empty(len(self.numbers), np.uint32)
        offsets = counting_order(self.numbers, np.arange(len(self.sizes)), order)
        return Chosen(order.astype(np.int64), are_found=True), offsets

    def rows_at_highest(self, values: np.ndarray) -> np.ndarray:
        """In order, all the rows whose integer is the highest of their group."""
        highest, rows = np.full(len(self.sizes), LOWEST), empty(len(values))
        return rows[: _find_highest(read_only(values), self.numbers, highest, rows)]


def by_cell(times: np.ndarray, start: int, width: int, count: int) -> Scattered:
    """The times must lie in so many cells from `start`."""
    groups = Scattered(empty(len(times), np.int32), np.zeros(count, np.int64))
    _number_cells(read_only(times), start, width, groups.numbers, groups.sizes)
    return groups


def by_label(labels: np.ndarray, step: int) -> tuple[Scattered, np.ndarray]:
    """The groups in order, some perhaps empty, and their labels, which differ by `step` or more."""
    low = int(labels.min())
    if (span := int(labels.max()) - low) >= min(4 * len(labels) * step, 2**62):
        found, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return Scattered(numbers.astype(np.int32), sizes), found
    groups = by_cell(labels, low, step, span // step + 1)
    (found := np.zeros(len(groups.sizes), np.int64))[groups.numbers] = labels
    return groups, found


def by_rank(codes: np.ndarray, ranks: np.ndarray) -> tuple[Scattered, np.ndarray]:
    """A group for each code that occurs, in the order of their `ranks`; and those codes."""
    sizes, ranked = np.bincount(codes, minlength=len(ranks)), np.empty(len(ranks), np.int64)
    ranked[ranks] = np.arange(len(ranks))
    found, numbers = ranked[sizes[ranked] > 0], np.empty(len(ranks), np.int32)
    numbers[found] = np.arange(len(found))
    return Scattered(numbers.take(codes), sizes[found]), found


def by_values(columns: list[tuple[np.ndarray, bool]], most: int) -> tuple[Scattered, np.ndarray]:
    """From columns of words, which may be doubles, the groups and the first row of each."""
    if most > _FEW_GROUPS:
        with suppress(TooManyGroups):
            return by_values(columns, _FEW_GROUPS)
    rows = len(columns[0][0])
    numbers, most, count = empty(rows, np.int32), min(most, rows), 0
    found, slots = empty(4 * most).reshape(-1, 4), empty(4 << most.bit_length(), np.int32)
    numbers.fill(0)
    for values, is_float in columns:
        slots.fill(-1)
        if (count := _number_words(read_only(values), is_float, numbers, slots, found)) < 0:
            raise TooManyGroups("the groups are many")
    return Scattered(numbers, found[:count, _SIZE].copy()), found[:count, _FIRST].copy()


@kernel
def _number_cells(
    times: np.ndarray, start: int, width: int, numbers: np.ndarray, sizes: np.ndarray
) -> None:
    number, size, rows = int32s(numbers.ctypes.data), words(sizes.ctypes.data), len(times)
    for row in range(rows):
        number[row] = whole_widths(whole_as_double(times[row] - start), float(width))
    for row in range(rows if float(width) * len(sizes) >= EXACT else 0):
        into = times[row] - start - number[row] * width
        number[row] += (into >= width) - (into < 0)
    # Neighbours would each wait for the count of the one before.
    for row in range(rows // 4):
        for quarter in range(4):
            size[number[row + quarter * (rows // 4)]] += 1
    for row in range(rows & -4, rows):
        size[number[row]] += 1


@kernel
def _find_highest(
    values: np.ndarray, numbers: np.ndarray, highest: np.ndarray, out: np.ndarray
) -> int:
    best, found, count = words(highest.ctypes.data), words(out.ctypes.data), 0
    for row in range(len(values)):
        if values[row] >= best[numbers[row]]:
            best[numbers[row]], found[count] = values[row], row
            count += 1
    kept = 0
    for i in range(count):
        row = found[kept] = found[i]
        kept += words(values.ctypes.data)[row] == best[int32s(numbers.ctypes.data)[row]]
    return kept


# What is kept of a group: its word, its number by the columns before, its first row and its size.
_WORD, _BEFORE, _FIRST, _SIZE = range(4)


@kernel
def _number_words(
    values: np.ndarray, is_float: bool, numbers: np.ndarray, slots: np.ndarray, found: np.ndarray
) -> int:
    """Splits the numbered groups by one more column. Gives their count, or -1 for too many."""
    slot, kept, count = int32s(slots.ctypes.data), words(found.ctypes.data), 0
    for row in range(len(values)):
        word, before = values[row], numbers[row]
        if is_float and word != NULL:  # zeros are equal, and so are NaNs
            word = as_word(as_double(word) + 0.0) if as_double(word) == as_double(word) else _NAN
        mixed = (word ^ (word >> 32)) * ODD + before
        at = ((mixed ^ (mixed >> 32)) * ODD) >> 40
        group = slot[at & (len(slots) - 1)]
        while group >= 0 and (
            kept[4 * group + _WORD] != word or kept[4 * group + _BEFORE] != before
        ):
            at += 1
            group = slot[at & (len(slots) - 1)]
        if group < 0:
            if count == len(found):
                return -1
            group = slot[at & (len(slots) - 1)] = count
            kept[4 * group + _WORD], kept[4 * group + _BEFORE] = word, before
            kept[4 * group + _FIRST], kept[4 * group + _SIZE] = row, 0
            count += 1
        numbers[row] = group
        kept[4 * group + _SIZE] += 1
    return count
