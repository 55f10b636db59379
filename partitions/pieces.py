"""Which rows of a partition a read needs, as ranges of its segments in the table's order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine.arrays import offsets_of
from ..engine.ticks.gathering import Slices, row_numbers
from ..engine.ticks.runs import in_order_of_keys
from ..engine.ticks.search import Ranges
from .segments import Segment

Span = tuple[int, int]
EARLIEST, LATEST = -(2**63), 2**63 - 1


@dataclass(frozen=True)
class Selection:
    """Rows by key (as text) and by time. None selects all.

    Spans hold both their ends, are in the time column's own ticks, ascend and do not overlap.
    """

    keys: frozenset[str | None] | None = None
    spans: tuple[Span, ...] | None = None

    def __and__(self, other: "Selection") -> "Selection":
        keys, spans = self.keys, self.spans
        if other.keys is not None:
            keys = other.keys if keys is None else keys & other.keys
        if other.spans is not None:
            spans = other.spans if spans is None else _common(spans, other.spans)
        return Selection(keys, spans)

    @classmethod
    def between(cls, low: int, high: int) -> "Selection":
        low, high = max(low, EARLIEST), min(high, LATEST)
        return cls(spans=((low, high),) if low <= high else ())

    @classmethod
    def any_of(cls, choices: Sequence["Selection"]) -> "Selection":
        """The least selection that holds the rows of each."""
        keys = spans = None
        if all(choice.keys is not None for choice in choices):
            keys = frozenset(key for choice in choices for key in choice.keys or ())
        if all(choice.spans is not None for choice in choices):
            merged: list[Span] = []
            for low, high in sorted(span for choice in choices for span in choice.spans or ()):
                if merged and low <= merged[-1][1] + 1:
                    merged[-1] = merged[-1][0], max(high, merged[-1][1])
                else:
                    merged.append((low, high))
            spans = tuple(merged)
        return cls(keys, spans)


def _common(first: Sequence[Span], second: Sequence[Span]) -> tuple[Span, ...]:
    spans, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        low, high = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if low <= high:
            spans.append((low, high))
        i, j = (i + 1, j) if first[i][1] < second[j][1] else (i, j + 1)
    return tuple(spans)


# The columns of `Pieces.ranges`.
SEGMENT, START, STOP, CODE = range(4)


class Layout(NamedTuple):
    """Where a batch's rows lie among those of some segments, and the batch's runs."""

    rows: Slices
    codes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(
        cls, rows: Ranges, codes: np.ndarray, firsts: np.ndarray, ranks: np.ndarray | None
    ) -> "Layout":
        """For ranges of arrays that start at `firsts`. With `ranks`, it puts the keys in order."""
        if len(codes) == 1:
            return cls(Slices(rows), codes.copy(), np.array([0, rows.stops[0] - rows.starts[0]]))
        if ranks is not None and (codes[1:] != codes[:-1]).any():
            stretches, codes, offsets = in_order_of_keys(rows, codes, firsts, ranks)
            return cls(Slices(stretches), codes, offsets)
        starts_run, starts_stretch = np.ones((2, len(codes) + 1), np.bool_)
        starts_run[1:-1] = codes[1:] != codes[:-1]
        # Neighbours are copied together, unless they lie in two arrays.
        starts_stretch[1:-1] = rows.starts[1:] != rows.stops[:-1]
        if len(firsts) > 2:
            starts_stretch[:-1] |= firsts[firsts.searchsorted(rows.starts)] == rows.starts
        stretches = Ranges(rows.starts[starts_stretch[:-1]], rows.stops[starts_stretch[1:]])
        return cls(Slices(stretches), codes[starts_run[:-1]], offsets_of(rows.lengths)[starts_run])


@dataclass(frozen=True, eq=False)
class Pieces:
    """Each row of `ranges` is some rows of one key: `segments[SEGMENT]` from START to STOP.

    It may be kept for other queries, so nothing changes it.
    """

    segments: list[Segment]
    ranges: np.ndarray
    _layouts: dict[bool, Layout] = field(default_factory=dict, init=False)
    _parts: dict[tuple[int, int], "Pieces"] = field(default_factory=dict, init=False)

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        if len(parts) < 2:
            return parts[0] if parts else _NO_ROWS
        ranges = np.concatenate([each.ranges for each in parts])
        firsts = offsets_of([len(each.segments) for each in parts])[:-1]
        ranges[:, SEGMENT] += np.repeat(firsts, [len(each.ranges) for each in parts])
        return cls([segment for each in parts for segment in each.segments], ranges)

    @cached_property
    def _firsts(self) -> np.ndarray:
        return offsets_of(self.ranges[:, STOP] - self.ranges[:, START])

    @property
    def rows(self) -> int:
        return int(self._firsts[-1])

    def layout(self, ranks: np.ndarray | None) -> Layout:
        """In the order of the keys' `ranks`, or else as they are."""
        if (is_sorted := ranks is not None) not in self._layouts:
            firsts, ranges = offsets_of([segment.rows for segment in self.segments]), self.ranges
            before = firsts[ranges[:, SEGMENT]]
            rows = Ranges(before + ranges[:, START], before + ranges[:, STOP])
            self._layouts[is_sorted] = Layout.of(rows, ranges[:, CODE], firsts, ranks)
        return self._layouts[is_sorted]

    def between(self, start: int, stop: int) -> "Pieces":
        """Its rows from `start` up to `stop`, of which there is at least one."""
        firsts = self._firsts
        first, end = firsts.searchsorted(start, "right") - 1, firsts.searchsorted(stop)
        ranges = self.ranges[first:end].copy()
        ranges[0, START] += start - firsts[first]
        ranges[-1, STOP] -= firsts[end] - stop
        return Pieces(self.segments, ranges)

    def part(self, number: int, parts: int) -> "Pieces":
        """One of so many equal parts."""
        if parts > 1 and (number, parts) not in self._parts:
            start, stop = (self.rows * i // parts for i in (number, number + 1))
            some = self.between(start, stop) if start < stop else Pieces.joined([])
            self._parts[number, parts] = some
        return self._parts.get((number, parts), self)

    @cached_property
    def last_rows(self) -> "Pieces":
        """Each key's last, of one partition."""
        is_last = np.ones(len(self.ranges), np.bool_)
        is_last[:-1] = self.ranges[1:, CODE] != self.ranges[:-1, CODE]
        ranges = self.ranges[is_last]
        ranges[:, START] = ranges[:, STOP] - 1
        return Pieces(self.segments, ranges)


_NO_ROWS = Pieces([], np.empty((0, 4), np.int64))


def key_ranges(segment: Segment, wanted: np.ndarray | None) -> np.ndarray:
    """The ranges of the keys whose codes are true in `wanted`."""
    runs = slice(None) if wanted is None else np.flatnonzero(wanted.take(segment.codes))
    codes = segment.codes[runs]
    ranges = np.zeros((len(codes), 4), np.int64)
    ranges[:, START], ranges[:, STOP] = segment.bounds[:-1][runs], segment.bounds[1:][runs]
    ranges[:, CODE] = codes
    return ranges


def within_spans(ranges: np.ndarray, times: np.ndarray, spans: Sequence[Span]) -> np.ndarray:
    narrowed = np.repeat(ranges, len(spans), axis=0)
    low, high = np.tile(np.array(spans), (len(ranges), 1)).T
    narrowed[:, START] = _first_row(narrowed, lambda rows: times[rows] >= low)
    narrowed[:, STOP] = _first_row(narrowed, lambda rows: times[rows] > high)
    return narrowed[narrowed[:, START] < narrowed[:, STOP]]


def around(ranges: np.ndarray, times: np.ndarray, span: Span) -> np.ndarray:
    """Each range's rows within the span, and one more on either side."""
    narrowed, (low, high) = ranges.copy(), span
    start = _first_row(ranges, lambda rows: times[rows] >= low)
    stop = _first_row(ranges, lambda rows: times[rows] > high)
    narrowed[:, START] = np.maximum(start - 1, ranges[:, START])
    narrowed[:, STOP] = np.minimum(stop + 1, ranges[:, STOP])
    return narrowed


def _first_row(ranges: np.ndarray, is_late: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A binary search of all the ranges at once."""
    stops = ranges[:, STOP]
    early, last = ranges[:, START] - 1, stops - 1
    for power in reversed(range(int((last - early).max(initial=0)).bit_length())):
        probe = np.minimum(early + (1 << power), last)
        early = np.where(is_late(probe), early, probe)
    return early + 1


def interleaved(
    ranges: np.ndarray, ranks: np.ndarray, times: list[np.ndarray] | None
) -> np.ndarray:
    """The ranges of several segments, in order of key, then time, then arrival."""
    ranges = ranges[np.argsort(ranks[ranges[:, CODE]], kind="stable")]
    if times is None:
        return ranges
    firsts = _gather(times, ranges[:, SEGMENT], ranges[:, START])
    lasts = _gather(times, ranges[:, SEGMENT], ranges[:, STOP] - 1)
    if not ((firsts[1:] < lasts[:-1]) & (ranges[1:, CODE] == ranges[:-1, CODE])).any():
        return ranges
    # Late rows fall among earlier ones: order single rows, then join neighbours again.
    lengths = ranges[:, STOP] - ranges[:, START]
    segments, codes = np.repeat(ranges[:, SEGMENT], lengths), np.repeat(ranges[:, CODE], lengths)
    rows = row_numbers(ranges[:, START], lengths)
    order = np.lexsort((_gather(times, segments, rows), ranks[codes]))
    segments, rows, codes = segments[order], rows[order], codes[order]
    continues = (np.diff(segments) == 0) & (np.diff(rows) == 1) & (np.diff(codes) == 0)
    heads, tails = np.append(True, ~continues), np.append(~continues, True)
    return np.column_stack([segments[heads], rows[heads], rows[tails] + 1, codes[heads]])


def _gather(columns: list[np.ndarray], segments: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.empty(len(rows), np.int64)
    for segment, column in enumerate(columns):
        here = segments == segment
        values[here] = column[rows[here]]
    return values
