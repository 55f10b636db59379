"""The hash that starts a model's blob, and joining its parts under it."""

import struct
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ..chance import mixed
from ..jit import kernel, part
from ..memory import address_of, atomic_add, copy_bytes, uint64s
from ..parallel import over_rows
from .methods import HASH_BYTES

_HASH_WORDS, _WORDS_AT_ONCE = HASH_BYTES // 8, 2048
_HASH_PLACES = np.arange(_HASH_WORDS)


def sealed(blobs: Sequence[Sequence[Any]]) -> list[pa.Buffer]:
    """Each one's parts end to end, padded to words, with their hash over the first bytes.

    The hash is a sum over the words, so threads can share even one blob.
    """
    parts = [pa.py_buffer(part) for blob in blobs for part in blob]
    sizes = [part.size for part in parts]
    starts = [0, *accumulate((size + 7) // 8 for size in sizes)]
    firsts = [starts[i] for i in accumulate(map(len, blobs), initial=0)]
    whole, hashes = pa.allocate_buffer(8 * starts[-1]), np.zeros((len(blobs), 2), np.int64)
    tables = [np.array(x, np.int64) for x in ([x.address for x in parts], sizes, starts, firsts)]
    over_rows(partial(_join, *tables, whole.address, hashes), starts[-1], 4)
    np.frombuffer(whole, np.int64)[tables[3][:-1, None] + _HASH_PLACES] = hashes
    return [whole.slice(8 * first, 8 * (last - first)) for first, last in pairwise(firsts)]


def is_intact(blob: bytes) -> bool:
    if len(blob) <= HASH_BYTES or len(blob) % 8:
        return False
    return _hash(np.frombuffer(blob, np.uint64)) == struct.unpack_from("<2Q", blob)


@kernel
def seal_each(blobs: np.ndarray) -> None:
    for i in range(len(blobs)):
        blobs[i, 0], blobs[i, 1] = _hash_at(address_of(blobs[i]), blobs.shape[1])


@kernel
def _join(
    sources: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    firsts: np.ndarray,
    out: int,
    hashes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Copy those words, and add them to their blobs' hashes while they are in the cache."""
    blob = 0
    for i in range(len(sources)):
        end = min(stop, starts[i + 1])
        for first in range(max(start, starts[i]), end, _WORDS_AT_ONCE):
            while firsts[blob + 1] <= first:
                blob += 1
            last, done = min(first + _WORDS_AT_ONCE, end), 8 * (first - starts[i])
            uint64s(out)[last - 1] = 0
            copy_bytes(out + 8 * first, sources[i] + done, min(8 * (last - first), sizes[i] - done))
            body = firsts[blob] + _HASH_WORDS
            low, high = _hash_between(out + 8 * firsts[blob], max(first - body, 0), last - body)
            atomic_add(address_of(hashes) + 16 * blob, np.int64(low))
            atomic_add(address_of(hashes) + 16 * blob + 8, np.int64(high))


@kernel
def _hash(blob: np.ndarray) -> tuple[np.uint64, np.uint64]:
    return _hash_at(address_of(blob), len(blob))


@part
def _hash_at(blob: int, words: int) -> tuple[np.uint64, np.uint64]:
    """It tells models apart and shows damage. It is compiled, as a window has a model per row."""
    return _hash_between(blob, 0, words - _HASH_WORDS)


@part
def _hash_between(blob: int, first: int, last: int) -> tuple[np.uint64, np.uint64]:
    body, low, high = uint64s(blob + HASH_BYTES), np.uint64(0), np.uint64(0)
    for i in range(first, last):
        word = mixed(body[i] + np.uint64(i) * np.uint64(0xD1B54A32D192ED03))
        low += word
        high += mixed(word)
    return low, high
