"""The hash that starts a model's blob."""

import struct
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ..arrays import offsets_of
from ..chance import mixed
from ..jit import kernel, part
from ..memory import address_of, uint64s
from ..parallel import over_groups
from .methods import HASH_BYTES


def seal(blobs: Sequence[pa.Buffer]) -> None:
    addresses = np.array([blob.address for blob in blobs])
    offsets = offsets_of([blob.size // 8 for blob in blobs])
    over_groups(partial(_seal_at, addresses, offsets), offsets, 4)


def is_intact(blob: bytes) -> bool:
    if len(blob) <= HASH_BYTES or len(blob) % 8:
        return False
    return _hash(np.frombuffer(blob, np.uint64)) == struct.unpack_from("<2Q", blob)


@kernel
def seal_each(blobs: np.ndarray) -> None:
    for i in range(len(blobs)):
        blobs[i, 0], blobs[i, 1] = _hash_at(address_of(blobs[i]), blobs.shape[1])


@kernel
def _seal_at(addresses: np.ndarray, offsets: np.ndarray, first: int, last: int) -> None:
    for i in range(first, last):
        blob = uint64s(addresses[i])
        blob[0], blob[1] = _hash_at(addresses[i], offsets[i + 1] - offsets[i])


@kernel
def _hash(blob: np.ndarray) -> tuple[np.uint64, np.uint64]:
    return _hash_at(address_of(blob), len(blob))


@part
def _hash_at(blob: int, words: int) -> tuple[np.uint64, np.uint64]:
    """It tells models apart and shows damage. It is compiled, as a window has a model per row."""
    body, low, high = uint64s(blob + HASH_BYTES), np.uint64(0), np.uint64(0)
    for i in range(words - HASH_BYTES // 8):
        word = mixed(body[i] + np.uint64(i) * np.uint64(0xD1B54A32D192ED03))
        low += word
        high += mixed(word)
    return low, high
