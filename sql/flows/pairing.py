"""The keys and times by which a join pairs rows, and a left batch in the right side's terms."""

from dataclasses import field
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from ...engine.frozen import frozen
from ...engine.ticks.columns import present
from ...engine.ticks.search import Ranges
from ...partitions.batches import Batch, as_series
from ...partitions.keys import Keys
from .flow import Flow
from .probes import Grouped, Probe, grouped

_UNKNOWN = -2


class Equal(NamedTuple):
    left: str
    right: str
    nulls_match: bool = False


@frozen
class Pairing:
    """Which rows of a flow that keeps no state belong with a row on the left."""

    right: Flow
    keys: tuple[Equal, ...]
    left_time: str
    left_tick: int
    # Whether each key's rows on the left are in order of `left_time`.
    is_in_order: bool
    # For the codes of a left table's keys, those of the right's, as far as they were needed.
    _known: WeakKeyDictionary[Keys, np.ndarray] = field(
        default_factory=WeakKeyDictionary, init=False, compare=False
    )

    @property
    def left_columns(self) -> set[str]:
        return {self.left_time, *(key.left for key in self.keys)}

    @cached_property
    def own(self) -> Equal | None:
        """The key that is the right table's own."""
        return next((key for key in self.keys if key.right == self.right.key), None)

    @cached_property
    def others(self) -> list[Equal]:
        return [key for key in self.keys if key is not self.own]

    def probe(self, batch: Batch) -> Probe:
        time, names = self.left_time, [key.left for key in self.keys]
        if not names and self.is_in_order and batch.key:
            names = [batch.key.name]  # which spares the sorting
        rows = grouped(batch, names, time, self.is_in_order)
        codes, others = self._codes_of(batch, rows), []
        if self.others or batch[time].null_count:
            chosen = rows.firsts()
            others = [chosen.of([batch[key.left]]) for key in self.others]
            strict = [a for a, key in zip(others, self.others, strict=True) if not key.nulls_match]
            for each in [chosen.of([batch[time]]), *strict]:
                codes[~present(each)] = -1
        return Probe(rows.order, rows.times, Ranges.between(rows.offsets), codes, others)

    def _codes_of(self, batch: Batch, rows: Grouped) -> np.ndarray:
        """The right table's codes for the keys of those groups."""
        if self.own is None:
            return np.zeros(len(rows.offsets) - 1, np.int64)
        if not batch.key or self.own.left != batch.key.name:
            values = as_series(rows.firsts().of([batch[self.own.left]]))
            return self._codes(values.cast(pl.String).to_list())
        if (known := self._known.get(keys := batch.key.keys)) is None:
            known = self._known[keys] = np.full(len(keys), _UNKNOWN)
        codes = rows.codes(batch)
        if len(new := codes[known[codes] == _UNKNOWN]):
            known[new] = self._codes(list(map(keys.texts.__getitem__, new.tolist())))
        return known[codes]

    def _codes(self, texts: list[Any]) -> np.ndarray:
        assert self.own is not None
        keys = self.right.table.keys
        codes = np.fromiter(map(keys.codes.get, texts, repeat(-1)), np.int64, len(texts))
        if not self.own.nulls_match and None in keys.codes:
            codes[codes == keys.codes[None]] = -1
        if len(keys) and (wanted := keys.marked(self.right.selection.keys)) is not None:
            codes[~wanted[codes]] = -1
        return codes
