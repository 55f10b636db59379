"""Seeing that many files still have their sizes, in one call that leaves Python's lock free."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from ..engine.arrays import offsets_of
from ..engine.jit import kernel
from ..engine.memory import address_of, invoke

_FILES_WORTH_A_KERNEL, _FILES_WORTH_A_FOLDER = 8, 64
# Linux's `statx` fills the same 32 words on every processor, unlike `stat`.
_AT_FDCWD, _STATX_SIZE, _SIZE_WORD, _STATX_WORDS = -100, 0x200, 5, 32


class FileSizes:
    def __init__(self, files: Sequence[tuple[str, int]]) -> None:
        self._files = files

    def are_unchanged(self) -> bool:
        """If the quick way fails, as where a sandbox forbids it, Python's own decides."""
        with suppress(OSError):
            if len(self._files) >= _FILES_WORTH_A_KERNEL and _statx() and self._have_sizes():
                return True
        try:
            return all(os.stat(path).st_size == size for path, size in self._files)
        except OSError:
            return False

    def _have_sizes(self) -> bool:
        shared, *files = self._packed
        if not shared:
            return _have_sizes(_statx(), _AT_FDCWD, *files)
        folder = os.open(shared, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return _have_sizes(_statx(), folder, *files)
        finally:
            os.close(folder)

    @cached_property
    def _packed(self) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
        """Each folder on a path takes time, so many paths start from the one that they share."""
        files, shared = sorted(self._files), ""
        if len(files) >= _FILES_WORTH_A_FOLDER:
            shared = os.path.commonprefix([files[0][0], files[-1][0]])  # noqa: RUF071
            shared = shared[: shared.rfind(os.sep) + 1]
        paths = [os.fsencode(path[len(shared) :]) + b"\0" for path, _ in files]
        offsets, sizes = offsets_of([*map(len, paths)]), np.array([size for _, size in files])
        return shared, np.frombuffer(b"".join(paths), np.uint8), offsets, sizes


@cache
def _statx() -> int:
    function = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
    return (function and ctypes.cast(function, ctypes.c_void_p).value) or 0


@kernel
def _have_sizes(
    statx: int, folder: int, paths: np.ndarray, offsets: np.ndarray, sizes: np.ndarray
) -> bool:
    about = np.empty(_STATX_WORDS, np.int64)
    for k in range(len(sizes)):
        about[_SIZE_WORD], path = -1, address_of(paths) + offsets[k]
        invoke(
            statx,
            (folder, path, np.int64(0), np.int64(_STATX_SIZE), address_of(about)),
        )
        if about[_SIZE_WORD] != sizes[k]:
            return False
    return True
