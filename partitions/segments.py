"""A segment: rows of one partition that were written together, sorted by key and time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class FileRecord(NamedTuple):
    size: int
    crc32: int


@dataclass(frozen=True)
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
    def keys_needed(self) -> float:
        """How many keys its table must have; infinite if its runs do not fit its rows."""
        bounds, codes = self.bounds, self.codes
        fits = len(bounds) == len(codes) + 1 > 1 and (bounds[0], bounds[-1]) == (0, self.rows)
        if not (fits and (bounds[1:] > bounds[:-1]).all()):
            return math.inf
        return int(codes.view(np.uint32).max()) + 1


class SegmentCache:
    """Segments by id. They never change, and with many keys they are slow to fetch."""

    _MOST_BYTES = 256 * 2**20

    def __init__(self) -> None:
        self._segments: dict[int, Segment] = {}
        self._bytes = 0

    def get(self, id: int) -> Segment | None:
        return self._segments.get(id)

    def add(self, segment: Segment) -> Segment:
        if self._bytes > self._MOST_BYTES:
            self._segments, self._bytes = {}, 0
        self._bytes += (
            12 * len(segment.codes) + 256 * len(segment.files) + len(segment.inline or b"")
        )
        self._segments[segment.id] = segment
        return segment
