"""The window join: aggregates of the right side's rows around each row's time."""

from collections.abc import Iterator, Set
from itertools import pairwise

import numpy as np

from ...engine.arrays import offsets_of, read_only
from ...engine.frozen import frozen
from ...engine.limits import rows_at_once
from ...engine.ticks.columns import words_of
from ...engine.ticks.gathering import Chosen, Slices, row_numbers
from ...engine.ticks.search import Limits, Ranges, row_after_each, rows_after
from ...engine.ticks.words import empty
from ...partitions.batches import Batch
from . import pieces
from .as_of import Matcher
from .calls import Arrays, Call, inputs_of, outputs_of, used
from .flow import Step, Worker
from .lookup import Lookup, Part
from .pairing import Pairing
from .probes import Probe

# The right rows that are held at once, in pieces.
_MOST_PIECES = 16


@frozen
class WindowJoin(Step):
    """The window runs from `first` to `last` nanoseconds after a row's time."""

    pairing: Pairing
    first: int
    last: int
    prevailing: bool
    calls: tuple[Call, ...]

    @property
    def adds(self) -> Set[str]:
        return outputs_of(self.calls)

    def needs(self, wanted: Set[str]) -> Set[str]:
        return (wanted - self.adds) | self.pairing.left_columns

    def worker(self, wanted: Set[str]) -> Worker:
        return _Joiner(self, used(self.calls, wanted))


class _Joiner:
    def __init__(self, join: WindowJoin, calls: list[Call]) -> None:
        self._join, self._calls = join, calls
        self._lookup = Lookup(join.pairing, inputs_of(calls))
        self._matcher = Matcher(self._lookup, looks_back=True)
        self._rows_before = offsets_of(self._lookup.sizes)

    def __call__(self, batch: Batch, _: bool) -> Batch:
        join, probe = self._join, self._join.pairing.probe(batch)
        before, at_start, last = (
            Limits.of(probe.times, join.pairing.left_tick, shift, join.pairing.right.tick)
            for shift in (join.first - 1, join.first, join.last)
        )
        stretches, results = list(self._stretches(probe, last)), []
        for asked in stretches:
            columns, groups = self._rows_for(probe, asked, before, last)
            times = words_of(columns[self._lookup.time])
            starts = rows_after(times, groups, before, asked)
            if join.prevailing:
                prevailing = rows_after(times, groups, at_start, asked) - 1
                floor = np.repeat(groups.starts, asked.lengths)
                starts = np.minimum(starts, np.maximum(prevailing, floor))
            frames = Ranges(starts, rows_after(times, groups, last, asked))
            results.append(
                {n: a for c in self._calls for n, a in c.over_frames(columns, frames).items()}
            )
        if probe.order is None and len(results) == 1:
            return batch.beside(results[0])
        rows = np.concatenate([row_numbers(asked.starts, asked.lengths) for asked in stretches])
        chosen = Chosen(empty(batch.rows))
        chosen.rows[rows if probe.order is None else probe.order[rows]] = np.arange(batch.rows)
        return batch.beside({n: chosen.of([each[n] for each in results]) for n in results[0]})

    def _stretches(self, probe: Probe, last: Limits) -> Iterator[Ranges]:
        """The probe's rows by stretches of time, lest a few rows have the whole right side read."""
        groups, cuts = probe.groups.of(probe.groups.lengths > 0), []
        if len(groups.starts):
            span = last.at(groups.starts).min(), last.at(groups.stops - 1).max()
            first, stop = self._lookup.firsts.searchsorted(span, "right")
            shares = self._rows_before[first:stop] // (
                _MOST_PIECES * min(pieces.PIECE_ROWS, rows_at_once())
            )
            cuts = self._lookup.firsts[first:stop][1:][np.diff(shares) > 0].tolist()
        ends = last.at(np.arange(len(probe.times))) if cuts else probe.times
        inner = (row_after_each(ends, probe.groups, np.full(len(probe.codes), cut)) for cut in cuts)
        yield from (
            Ranges(*each) for each in pairwise([probe.groups.starts, *inner, probe.groups.stops])
        )

    def _rows_for(self, probe: Probe, asked: Ranges, before: Limits, last: Limits) -> Part:
        """The right rows that the windows of the `asked` rows can hold."""
        lookup, active = self._lookup, (probe.codes >= 0) & (asked.lengths > 0)
        low, high = np.zeros((2, len(active)), np.int64)
        low[active], high[active] = (
            before.at(asked.starts[active]),
            last.at(asked.stops[active] - 1),
        )
        parts = []
        if active.any():
            span = int(low[active].min()), int(high[active].max())
            overlap = np.flatnonzero((lookup.lasts > span[0]) & (lookup.firsts <= span[1]))
            parts = [lookup.part((p, p), probe, active, lambda: span) for p in overlap.tolist()]
        if len(parts) != 1 or self._join.prevailing:
            for i, (columns, groups) in enumerate(parts):
                times = words_of(columns[lookup.time])
                parts[i] = Part(
                    columns, Ranges(*(row_after_each(times, groups, end) for end in (low, high)))
                )
            parts = [
                _joined([self._prevailing(probe, active & self._join.prevailing, low), *parts])
            ]
        return Part(self._with_key(parts[0], probe), parts[0].groups)

    def _prevailing(self, probe: Probe, active: np.ndarray, limits: np.ndarray) -> Part:
        each, codes = Ranges.between(np.arange(len(active) + 1)), np.where(active, probe.codes, -1)
        alone = probe._replace(times=read_only(limits), groups=each, codes=codes, order=None)
        found, arrays = self._matcher.match(
            alone, Limits(alone.times, 0), None, self._lookup.wanted
        )
        chosen = Chosen(found.rows[found.found])
        columns = {name: chosen.of(each) for name, each in arrays.items()}
        return Part(columns, Ranges.between(offsets_of(found.found)))

    def _with_key(self, part: Part, probe: Probe) -> Arrays:
        key = self._lookup.run.key
        if not key or key.name in part.columns or key.name not in inputs_of(self._calls):
            return part.columns
        codes, lengths = (
            np.zeros(len(part.columns[self._lookup.time]), np.int64),
            part.groups.lengths,
        )
        codes[row_numbers(part.groups.starts, lengths)] = np.repeat(probe.codes, lengths)
        return part.columns | {key.name: key.array(codes)}


def _joined(parts: list[Part]) -> Part:
    """Each group's rows from all the parts, end to end."""
    name = next(iter(parts[0].columns))
    firsts = offsets_of([len(part.columns[name]) for part in parts])[:-1]
    starts, stops = (
        np.column_stack([part.groups[end] for part in parts]) + firsts for end in (0, 1)
    )
    slices = Slices(Ranges(starts.ravel(), stops.ravel()))
    columns = {name: slices.of([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Part(columns, Ranges.between(offsets_of(np.maximum(stops - starts, 0).sum(axis=1))))
