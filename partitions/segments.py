"""A segment: rows of one partition that were written together, sorted by key and time."""

from dataclasses import dataclass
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
