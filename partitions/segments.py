"""A segment: rows of one partition that were written together, sorted by key and time."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from ..engine.arrays import tick_length
from ..engine.ticks.words import HIGHEST, LOWEST


class FileRecord(NamedTuple):
    size: int
    crc32: int
    # "parquet" and "zstd.arrow" are compressed.
    suffix: str = "arrow"


@dataclass(frozen=True, eq=False)
class Segment:
    id: int
    # The period's first day, in days since 1970; 0 in a table without partitions.
    partition: int
    rows: int
    # See `times.coarse`; 0 in a table without times.
    first_time: int
    last_time: int
    # Run `i` holds the key `codes[i]`, in rows `bounds[i]` to `bounds[i + 1]`.
    codes: np.ndarray
    bounds: np.ndarray
    # By column stem. A column that came later is absent, and reads as NULL.
    files: dict[str, FileRecord]
    # The same bytes as the files, end to end, if the catalog holds them instead.
    inline: bytes | None

    @cached_property
    def is_compressed(self) -> bool:
        return any(record.suffix != "arrow" for record in self.files.values())

    @property
    def is_tiny(self) -> bool:
        """Whether its files tend to be read, and not mapped."""
        return self.rows < 4096

    @cached_property
    def nbytes(self) -> int:
        """About what this record takes."""
        return 12 * len(self.codes) + 256 * len(self.files) + len(self.inline or b"")

    @cached_property
    def keys_needed(self) -> float:
        """How many keys its table must have; infinite if its runs do not fit its rows."""
        bounds, codes = self.bounds, self.codes
        fits = len(bounds) == len(codes) + 1 > 1 and (bounds[0], bounds[-1]) == (0, self.rows)
        if not (fits and (bounds[1:] > bounds[:-1]).all()):
            return math.inf
        return int(codes.view(np.uint32).max()) + 1


def partitions_of(segments: Iterable[Segment]) -> list[list[Segment]]:
    return [list(each) for _, each in groupby(segments, lambda segment: segment.partition)]


class SegmentCache:
    """Segments by id. They change only by being compressed, and can be slow to fetch."""

    _MOST_BYTES, _MOST_LISTS = 256 * 2**20, 32

    def __init__(self) -> None:
        self._segments: dict[tuple[int, bool], Segment] = {}
        self._lists: dict[Hashable, list[Segment]] = {}
        self._bytes = 0

    def listed(self, key: Hashable, fetch: Callable[[], list[Segment]]) -> list[Segment]:
        """For a `key` that names a committed version."""
        if len(lists := self._lists) > self._MOST_LISTS:
            lists = self._lists = {}
        if key not in lists:
            lists[key] = fetch()
        return list(lists[key])

    def get(self, id: int, is_compressed: bool) -> Segment | None:
        return self._segments.get((id, is_compressed))

    def add(self, segment: Segment) -> Segment:
        if self._bytes > self._MOST_BYTES:
            self._segments, self._lists, self._bytes = {}, {}, 0
        self._bytes += segment.nbytes
        self._segments[segment.id, segment.is_compressed] = segment
        return segment

    def forget(self, id: int) -> None:
        self._lists = {}
        for is_compressed in (False, True):
            if segment := self._segments.pop((id, is_compressed), None):
                self._bytes -= segment.nbytes


def time_bounds(
    partitions: list[list[Segment]], dtype: pl.DataType
) -> tuple[np.ndarray, np.ndarray]:
    """For each partition, a first and a last tick that the times of its rows lie within."""
    scale, tick = (1000, tick_length(dtype)) if dtype.is_temporal() else (1, 1)
    firsts = (min(segment.first_time for segment in each) * scale for each in partitions)
    lasts = ((max(segment.last_time for segment in each) + 1) * scale - 1 for each in partitions)
    return (
        np.array([max(first // tick, LOWEST) for first in firsts], np.int64),
        np.array([min(last // tick, HIGHEST) for last in lasts], np.int64),
    )
