"""The rows of a fit as a flow, which can be read as often as the fit needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from ...engine.arrays import offsets_of
from ...engine.errors import Error
from ...engine.frozen import frozen
from ...engine.ml.estimator import Fitted
from ...engine.ml.model import Model
from ...engine.ml.parts import MOST_SHARES, Parts, part_rows
from ...engine.ml.passes import fit_by_passes, joined
from ...engine.ml.training import Examples
from ...engine.parallel import parallel_map, stop_flag
from ...engine.ticks.gathering import row_numbers
from ...engine.workers import Workers
from ...partitions.batches import Batch
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.segments import Segment
from .arguments import Argument, Packed
from .flow import Flow
from .running import Run

_MOST_SEGMENTS = 256


@frozen
class FitRows:
    """Of a flow that is row-wise."""

    flow: Flow
    features: Packed
    # Any target, and then any weight.
    others: tuple[Argument, ...]
    # What the target is, as a `Model` says it.
    target: type | None
    is_by_key: bool
    # Gives the same parts, to be summed by the workers of a cluster.
    remote: "Callable[[FlowParts, Workers], Parts] | None" = None
    # Even if the rows would fit in memory.
    prefers_passes: bool = False

    @property
    def width(self) -> int:
        return self.features.width + len(self.others)

    @property
    def keys(self) -> Keys:
        return self.flow.table.keys

    def parts(self, codes: np.ndarray | None) -> "FlowParts":
        """Those of the keys that have these codes, if it is by key."""
        if codes is None or not self.is_by_key:
            return FlowParts(self, None)
        return FlowParts(self, frozenset(self.keys.texts[code] for code in codes.tolist()))

    def counts(self, codes: np.ndarray, enough: float) -> np.ndarray:
        """At least the rows of each group. Where that is more than `enough`, it is exact."""
        counts = self.parts(codes).stored_rows()[codes]
        is_filtered = self.flow.steps or self.flow.selection.spans is not None
        if is_filtered and (is_large := counts > enough).any():
            counts[is_large] = self.parts(codes[is_large]).counted_rows()[codes[is_large]]
        return counts

    def by_passes(self, model: Model, codes: np.ndarray, workers: Workers | None) -> Fitted | None:
        """The fit of one group."""
        own = self.parts(codes)
        parts = self.remote(own, workers) if workers and self.remote else own
        return fit_by_passes(model, parts, self.features.names, self.features.width)

    def in_memory(self, model: Model, codes: np.ndarray) -> list[Fitted | None]:
        examples = self.parts(codes).gathered(codes)
        return model.fit_groups(examples) if examples else [None] * len(codes)

    def examples(self, batch: Batch) -> Examples:
        columns = self.features.read(batch), *(each.read(batch) for each in self.others)
        return Examples.of(np.array([0, batch.rows]), *columns, has_target=bool(self.target))


class _Cut(NamedTuple):
    """One of so many equal parts of the selected rows of some segments."""

    segments: list[Segment]
    number: int
    parts: int


class FlowParts(Parts):
    def __init__(self, rows: FitRows, keys: frozenset[str | None] | None) -> None:
        self.rows, self.only = rows, keys
        self._flow = replace(rows.flow, selection=rows.flow.selection & Selection(keys))
        self._run = Run(
            self._flow, {x for each in (rows.features, *rows.others) for x in each.columns}
        )
        self._cuts = list(self._cut(part_rows(rows.width)))
        self.shares = min(len(self._cuts), MOST_SHARES)
        self.has_texts = bool(rows.features.texts)

    def _lengths(self, segment: Segment) -> np.ndarray:
        self._flow.table.check_runs(segment)
        lengths, wanted = segment.bounds[1:] - segment.bounds[:-1], self._run.wanted
        return lengths if wanted is None else lengths * wanted[segment.codes]

    def _cut(self, size: int) -> Iterator[_Cut]:
        some, rows = [], 0
        for segment in self._run.segments:
            if not (own := int(self._lengths(segment).sum())):
                continue
            if some and (rows + own > size or len(some) == _MOST_SEGMENTS):
                yield _Cut(some, 0, 1)
                some, rows = [], 0
            if own > size:
                alone, parts = [segment], -(-own // size)
                yield from (_Cut(alone, number, parts) for number in range(parts))
            else:
                some, rows = [*some, segment], rows + own
        if some:
            yield _Cut(some, 0, 1)

    def _batches(self, share: int, run: Run) -> Iterator[Batch]:
        first, stop = (len(self._cuts) * i // self.shares for i in (share, share + 1))
        for _, same in groupby(self._cuts[first:stop], lambda cut: id(cut.segments)):
            cuts, flow = list(same), self._flow
            found = flow.table.select_together(cuts[0].segments, run.wanted, flow.selection)
            for cut in cuts if found.segments else ():
                if stop_flag()[0]:
                    raise Error("interrupted")
                batch = run.rows_in(found.part(cut.number, cut.parts))
                if batch.rows:
                    yield batch

    def share(self, number: int) -> Iterator[Examples]:
        return map(self.rows.examples, self._batches(number, self._run))

    def _groups(self, codes: np.ndarray) -> np.ndarray:
        return codes if self.rows.is_by_key else np.zeros_like(codes)

    def _no_rows(self) -> np.ndarray:
        return np.zeros(max(len(self.rows.keys), 1) if self.rows.is_by_key else 1, np.int64)

    def stored_rows(self) -> np.ndarray:
        """By the code of the key, or all together. The catalog knows these."""
        counts = self._no_rows()
        for segment in self._run.segments:
            np.add.at(counts, self._groups(segment.codes), self._lengths(segment))
        return counts

    def counted_rows(self) -> np.ndarray:
        """Likewise, those that pass the filters."""
        run = Run(self._flow, set())

        def count(share: int) -> np.ndarray:
            counts = self._no_rows()
            for batch in self._batches(share, run):
                np.add.at(counts, self._groups(batch.codes), batch.runs.lengths)
            return counts

        return sum(parallel_map(count, range(self.shares), stop_flag()), self._no_rows())

    def gathered(self, codes: np.ndarray) -> Examples | None:
        """A group for each of the codes."""

        def read(share: int) -> list[tuple[Examples, np.ndarray, np.ndarray]]:
            batches = self._batches(share, self._run)
            return [(self.rows.examples(x), self._groups(x.codes), x.runs.lengths) for x in batches]

        found = list(chain.from_iterable(parallel_map(read, range(self.shares), stop_flag())))
        if not found:
            return None
        examples = joined([part for part, _, _ in found])
        if len(codes) == 1:
            return examples
        owners = np.concatenate([owners for _, owners, _ in found])
        lengths = np.concatenate([lengths for _, _, lengths in found])
        found.clear()
        (places := self._no_rows())[codes] = np.arange(len(codes))
        order, starts = np.argsort(places[owners], kind="stable"), offsets_of(lengths)[:-1]
        counts = np.bincount(places[owners], lengths, len(codes)).astype(np.int64)
        return examples.take(row_numbers(starts[order], lengths[order]), offsets_of(counts))
