"""Advice to the system about large buffers that compiled code allocates."""

import mmap
from typing import Any

import numpy as np
from numba import types

from .jit import part
from .memory import address_of

_madvise: Any = types.ExternalFunction("madvise", types.int32(types.intp, types.intp, types.int32))
_HUGE_PAGES, _PAGE = getattr(mmap, "MADV_HUGEPAGE", 0), mmap.PAGESIZE
_LARGE = 2**22

if _HUGE_PAGES:

    @part
    def prefer_huge_pages(address: int, size: int) -> None:
        """As NumPy does. Faulting in small pages takes longer than filling them."""
        if size >= _LARGE:
            _madvise(address & -_PAGE, size + address % _PAGE, _HUGE_PAGES)

else:

    @part
    def prefer_huge_pages(address: int, size: int) -> None:
        pass


@part
def scratch(count: int) -> np.ndarray:
    """Room for so many doubles, which may be as many as a long series has."""
    doubles = np.empty(count)
    prefer_huge_pages(address_of(doubles), 8 * count)
    return doubles
