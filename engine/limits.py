"""Refusing a job that cannot fit, before the system kills the process."""

import os
from functools import cache

from .errors import DataError


@cache
def _memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def afford(size: float, job: str, advice: str) -> None:
    """Raise unless `size` bytes are at most half of the machine's memory."""
    if size > _memory() / 2:
        needs, has = size / 2**30, _memory() / 2**30
        raise DataError(f"{job} would need {needs:,.1f} GiB, and there are {has:,.1f}: {advice}")
