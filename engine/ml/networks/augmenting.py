"""Moving and mirroring each series or image of a block at random."""

from typing import Any

import numpy as np

from ...chance import mixed
from ...jit import inlined_part, part
from ...memory import doubles
from ..products import fill, padded
from .layers import draws_of


@inlined_part
def _drawn(draws: np.uint64, draw: int, choices: int) -> int:
    return int(mixed(draws + np.uint64(draw)) >> np.uint64(1)) % choices


@part
def augment(run: Any, layer: Any) -> int:
    """The address of a changed copy of the block. Points that move in repeat the nearest edge."""
    block, out = doubles(run.block), doubles(run.scratch)
    stride, count = run.stride, padded(run.rows)
    height, width, draws = layer.height, layer.width, draws_of(run, -1)
    lines, columns = np.empty((height, count), np.int64), np.empty((width, count), np.int64)
    for row in range(count):
        down = _drawn(draws, 3 * row, 2 * layer.shift_down + 1) - layer.shift_down
        across = _drawn(draws, 3 * row + 1, 2 * layer.shift_across + 1) - layer.shift_across
        is_mirrored = _drawn(draws, 3 * row + 2, layer.flip + 1)
        for y in range(height):
            lines[y, row] = min(max(y + down, 0), height - 1) * width * stride + row
        for x in range(width):
            column = min(max(x + across, 0), width - 1)
            columns[x, row] = (width - 1 - column if is_mirrored else column) * stride
    for channel in range(layer.channels):
        first = channel * height * width * stride
        for y in range(height):
            for x in range(width):
                place = first + (y * width + x) * stride
                for row in range(count):
                    out[place + row] = block[first + lines[y, row] + columns[x, row]]
    fill(run.scratch + 8 * run.width * stride, count, run.one)
    return run.scratch
