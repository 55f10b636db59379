"""The rows of either side of a join by time, in groups of equal keys and in order of time."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.arrays import read_only
from ...engine.ticks.columns import present, words_of
from ...engine.ticks.equality import split_groups, words_to_match
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.ordering import sort_by_time
from ...engine.ticks.search import Ranges
from ...partitions.batches import Batch


class Grouped(NamedTuple):
    # Where each row stands in its batch, or None if it has not moved.
    order: np.ndarray | None
    times: np.ndarray
    offsets: np.ndarray

    def firsts(self) -> Chosen:
        """A row of each group."""
        starts = self.offsets[:-1]
        return Chosen(starts if self.order is None else self.order[starts], are_found=True)

    def codes(self, batch: Batch) -> np.ndarray:
        """Those of the batch's key, if the groups lie within its runs."""
        if len(self.offsets) == len(batch.offsets):
            return batch.codes
        return batch.codes[batch.offsets.searchsorted(self.offsets[:-1], "right") - 1]


def grouped(batch: Batch, keys: list[str], time: str, is_in_order: bool) -> Grouped:
    """`is_in_order` says that of each of the batch's runs. Rows without a time are set apart."""
    own = batch.key.name if batch.key else None
    columns = [words_to_match([batch[name]]) for name in keys if name != own]
    if batch[time].null_count:
        columns.append(present(batch[time]).astype(np.int64))
    order, offsets, times = None, batch.offsets, words_of(batch[time])
    if own not in keys and len(batch.codes) > 1:
        offsets, is_in_order = np.array([0, batch.rows]), False
    for words in columns:
        order, offsets = split_groups(order, offsets, words)
    if not is_in_order:
        order = np.arange(batch.rows) if order is None else order
        times = sort_by_time(order, offsets, times)
    elif order is not None:
        times = words_of(Chosen(order, are_found=True).of([batch[time]]))
    return Grouped(order, read_only(times), offsets)


class Probe(NamedTuple):
    """The left rows, as `Grouped` has them."""

    order: np.ndarray | None
    times: np.ndarray
    groups: Ranges
    # For each group: the code of the right table's key (else 0), or -1 if it can have no match.
    codes: np.ndarray
    # And its values of the other keys.
    others: list[pa.Array]

    def names(self, groups: np.ndarray) -> list[Hashable]:
        """What those groups are known by in any batch."""
        others = (Chosen(groups).of([each]).to_pylist() for each in self.others)
        return list(zip(self.codes[groups].tolist(), *others, strict=True))
