"""Putting many rows in order of a key that has few values."""

import numpy as np

from ..arrays import offsets_of
from ..jit import kernel
from ..parallel import parallel_map


def counting_order(numbers: np.ndarray, ranks: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The rows in order of `ranks[numbers[row]]`, and else as they were. Where each rank starts."""
    return counting_order_of_parts([(numbers, ranks)], len(ranks), out)


def counting_order_of_parts(
    parts: list[tuple[np.ndarray, np.ndarray]], count: int, out: np.ndarray
) -> np.ndarray:
    """The same for consecutive parts, which each have their own numbers, and so many ranks."""
    sizes, held = [_sizes(numbers, len(ranks)) for numbers, ranks in parts], np.zeros(count, int)
    before = []
    for (_, ranks), own in zip(parts, sizes, strict=True):
        before.append(held[ranks])
        held[ranks] += own
    bounds, firsts = offsets_of(held), offsets_of([len(numbers) for numbers, _ in parts])

    def deal(part: int) -> None:
        numbers, ranks = parts[part]
        _deal_rows(numbers, bounds[ranks] + before[part], int(firsts[part]), out)

    parallel_map(deal, range(len(parts)))
    return bounds


@kernel
def _sizes(numbers: np.ndarray, count: int) -> np.ndarray:
    sizes = np.zeros(count, np.int64)
    for number in numbers:
        sizes[np.uint32(number)] += 1
    return sizes


@kernel
def _deal_rows(numbers: np.ndarray, places: np.ndarray, first: int, out: np.ndarray) -> None:
    for row in range(len(numbers)):
        number = np.uint32(numbers[row])
        out[np.uint64(places[number])] = first + row
        places[number] += 1
