import numpy as np

from splaydb.engine.arrays import read_only
from splaydb.engine.ml.content_order import _settle


def test_rows_whose_high_bits_tie_follow_their_whole_hashes_within_each_group():
    hashes = np.random.default_rng(0).permutation(1024)[:200].astype(np.uint64)
    low, offsets = np.uint64(255), read_only(np.array([0, 3, 3, 200]))
    keys = hashes & ~low | np.arange(200, dtype=np.uint64)
    order = np.concatenate([np.sort(keys[:3]), np.sort(keys[3:])])
    _settle(order, hashes, low, offsets)
    assert order.tolist() == [*hashes[:3].argsort(), *(3 + hashes[3:].argsort())]
