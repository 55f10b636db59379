"""Convolution followed by max pooling, forward and back.

A strip of a block's rows is copied to where it stays in the cache: line by line, with a run for
each channel, in which each point has the strip's rows side by side. One column of the window then
sees evenly spaced runs, so its share of a whole line of sums is one product of matrices.
"""

import math
from typing import Any

import numpy as np
from numba import types

from ...jit import inlined_part, part
from ...lanes import fused, if_above
from ...memory import address_of, copy_bytes, doubles
from ...registers import Register, moves_of
from ..products import ROWS_AT_ONCE, add_inner_products, fill, multiply, padded, stride_for, sum_of
from .layers import DELTAS, WINNERS, plane_of

_POINT_BYTES = 8 * ROWS_AT_ONCE
load, store, splat = moves_of(Register(types.float64, ROWS_AT_ONCE))


@inlined_part
def _line_of(layer: Any) -> int:
    """How far apart the runs of a strip are."""
    return stride_for(layer.width * ROWS_AT_ONCE)


@inlined_part
def _room(layer: Any, runs: int) -> tuple[np.ndarray, int]:
    room = np.empty(runs * _line_of(layer) + ROWS_AT_ONCE)
    return room, (address_of(room) + _POINT_BYTES - 1) & -_POINT_BYTES


@part
def _copy_strip(layer: Any, block: int, stride: int, strip: int, is_back: bool) -> None:
    line, width = _line_of(layer), layer.width
    for channel in range(layer.channels):
        for y in range(layer.height):
            far = block + 8 * stride * (channel * layer.height + y) * width
            near = strip + 8 * line * (y * layer.channels + channel)
            for x in range(width):
                ends = far + 8 * stride * x, near + _POINT_BYTES * x
                if is_back:
                    copy_bytes(ends[0], ends[1], _POINT_BYTES)
                else:
                    copy_bytes(ends[1], ends[0], _POINT_BYTES)


@part
def convolve(
    layer: Any, weights: int, inputs: int, out: int, winners: int, count: int, stride: int
) -> None:
    """`out` gets each filter's pooled sums and, unless it is 0, `winners` their places."""
    line, filters, terms = _line_of(layer), layer.units, layer.inputs + 1
    runs, taps = layer.height * layer.channels, layer.window_height * layer.channels
    room, strip = _room(layer, runs + layer.pool_height * filters)
    sums, length = strip + 8 * line * runs, layer.made_width * layer.pool_width * ROWS_AT_ONCE
    for at in range(0, 8 * count, _POINT_BYTES):
        _copy_strip(layer, inputs + at, stride, strip, False)
        for y in range(layer.made_height * layer.pool_height):
            source = strip + 8 * line * y * layer.channels
            target = sums + 8 * line * (y % layer.pool_height) * filters
            for x in range(layer.window_width):
                column, seen = weights + 8 * x * taps, source + _POINT_BYTES * x
                multiply(column, terms, 1, (filters, taps), seen, target, length, line, x > 0)
            if (y + 1) % layer.pool_height == 0:
                first = at + 8 * stride * (y // layer.pool_height) * layer.made_width
                _pool(layer, weights, sums, out + first, winners and winners + first, stride)
    room[0] = 0.0  # numba frees an array after its last use by name


@part
def _pool(layer: Any, weights: int, sums: int, out: int, winners: int, stride: int) -> None:
    """One line of pools. Of equal sums, the first wins."""
    line, tall, wide = 8 * _line_of(layer), layer.pool_height, layer.pool_width
    filters, points, made_width = layer.units, layer.points, layer.made_width
    for unit in range(filters):
        bias = splat(doubles(weights)[(unit + 1) * (layer.inputs + 1) - 1])
        for x in range(made_width):
            corner = sums + unit * line + x * wide * _POINT_BYTES
            best, winner = splat(-math.inf), splat(0.0)
            for down in range(tall):
                for across in range(wide):
                    value = load(corner + down * filters * line + across * _POINT_BYTES)
                    winner = if_above(value, best, splat(float(down * wide + across)), winner)
                    best = if_above(best, value, best, value)
            at = 8 * stride * (unit * points + x)
            store(out + at, fused(splat(1.0), best, bias))
            if winners:
                store(winners + at, winner)


@part
def convolve_back(run: Any, layer: Any, inputs: int, out: int) -> None:
    """Add to the gradient of the filters. Unless it is 0, `out` gets that of the inputs."""
    line, filters, terms, stride = _line_of(layer), layer.units, layer.inputs + 1, run.stride
    runs, taps = layer.height * layer.channels, layer.window_height * layer.channels
    weights, gradient = run.point + 8 * layer.weights, run.gradient + 8 * layer.weights
    deltas, winners = plane_of(run, layer, DELTAS), plane_of(run, layer, WINNERS)
    room, strip = _room(layer, 2 * runs + filters)
    below, by_sums = strip + 8 * line * runs, strip + 16 * line * runs
    length = layer.made_width * layer.pool_width * ROWS_AT_ONCE
    for at in range(0, 8 * padded(run.rows), _POINT_BYTES):
        _copy_strip(layer, inputs + at, stride, strip, False)
        fill(below, line * runs if out else 0, 0.0)
        for y in range(layer.made_height * layer.pool_height):
            first = at + 8 * stride * (y // layer.pool_height) * layer.made_width
            _unpool(layer, deltas + first, winners + first, stride, y % layer.pool_height, by_sums)
            for x in range(layer.window_width):
                place, column = 8 * line * y * layer.channels + _POINT_BYTES * x, 8 * x * taps
                seen, fed, own = strip + place, below + place, gradient + column
                add_inner_products(by_sums, seen, (filters, taps), length, line, own, terms, False)
                if out:
                    own = weights + column
                    multiply(own, 1, terms, (taps, filters), by_sums, fed, length, line, True)
        if out:
            _copy_strip(layer, out + at, stride, below, True)
    for place in range(filters * layer.points):
        by_bias = run.one * sum_of(deltas + 8 * stride * place, run.rows)
        doubles(gradient)[(place // layer.points + 1) * terms - 1] += by_bias
    room[0] = 0.0  # numba frees an array after its last use by name


@part
def _unpool(layer: Any, deltas: int, winners: int, stride: int, down: int, out: int) -> None:
    """The derivatives by one line of sums: its pool's for a winner, and 0 for the others."""
    line, wide = 8 * _line_of(layer), layer.pool_width
    points, made_width = layer.points, layer.made_width
    for unit in range(layer.units):
        for x in range(made_width):
            at = 8 * stride * (unit * points + x)
            delta, winner = load(deltas + at), load(winners + at)
            for across in range(wide):
                place, zero = splat(float(down * wide + across)), splat(0.0)
                value = if_above(winner, place, zero, if_above(place, winner, zero, delta))
                store(out + unit * line + (x * wide + across) * _POINT_BYTES, value)
