"""A network's passes over a block of rows: forward to predict, and also back to learn."""

import math
from typing import Any

import numpy as np

from ...chance import mixed
from ...jit import Callback, inlined_part, part, summing_part
from ...memory import address_of, copy_bytes, doubles, invoke, words
from ..optimisers.runs import run_at
from ..predictors import OUTPUTS, run
from ..products import add_inner_products, fill, inner, multiply, padded, stride_for
from .layers import (
    DELTAS,
    NEGATIVES,
    NORMALISED,
    SLOPES,
    SPREADS,
    VALUES,
    activate,
    layer_at,
    leak_of,
)

# Added to a variance before batch normalisation divides by its root.
VARIANCE_FLOOR = 1e-5


@inlined_part
def _at(run: Any, layer: Any, plane: int, unit: int) -> int:
    return run.scratch + 8 * run.stride * (layer.scratch + plane * (layer.units + 1) + unit)


@part
def _inputs(run: Any, number: int) -> int:
    return _at(run, layer_at(run.model, number - 1), VALUES, 0) if number else run.block


@Callback
def add_block(address: int) -> None:
    run = run_at(address)
    last, count, stride = layer_at(run.model, 0).layers - 1, padded(run.rows), run.stride
    for number in range(last + 1):
        layer = layer_at(run.model, number)
        shape, out = (
            (layer.units, layer.inputs + 1),
            _at(run, layer, DELTAS if number == last else VALUES, 0),
        )
        weights = run.point + 8 * layer.weights
        multiply(weights, shape[1], 1, shape, _inputs(run, number), out, count, stride)
        if number == last:
            invoke(run.add_losses, (address, out, _at(run, layer, SLOPES, 0)))
        else:
            _forward(run, layer)
    for number in range(last, -1, -1):
        layer = layer_at(run.model, number)
        shape, deltas = (layer.units, layer.inputs + 1), _at(run, layer, DELTAS, 0)
        out = run.gradient + 8 * layer.weights
        add_inner_products(deltas, _inputs(run, number), shape, count, stride, out, shape[1], False)
        if number:
            below, weights = layer_at(run.model, number - 1), run.point + 8 * layer.weights
            out, flipped = _at(run, below, DELTAS, 0), (layer.inputs, layer.units)
            multiply(weights, 1, shape[1], flipped, deltas, out, count, stride)
            _backward(run, below)


@part
def _forward(run: Any, layer: Any) -> None:
    count = padded(run.rows)
    fill(_at(run, layer, VALUES, layer.units), count, run.one)
    for unit in range(layer.units):
        values, slopes = _at(run, layer, VALUES, unit), _at(run, layer, SLOPES, unit)
        if layer.gains:
            _normalise(run, layer, unit)
        negatives = doubles(_at(run, layer, NEGATIVES, unit))
        for row in range(count if layer.leaks else 0):
            negatives[row] = min(doubles(values)[row], 0.0)
        activate(layer.activation, leak_of(layer, run.point, unit), values, slopes, count)
        if layer.dropout:
            _drop(run, layer, unit)


@part
def _drop(run: Any, layer: Any, unit: int) -> None:
    values, slopes = doubles(_at(run, layer, VALUES, unit)), doubles(_at(run, layer, SLOPES, unit))
    negatives, has_leaks = doubles(_at(run, layer, NEGATIVES, unit)), layer.leaks
    state = mixed(np.uint64(run.seed))
    for word in (run.stream, run.steps, run.first, layer.scratch + unit):
        state = mixed(state + np.uint64(word))
    bar, kept = int(layer.dropout * 2.0**62), 1 / (1 - layer.dropout)
    for row in range(run.rows):
        factor = kept * (np.int64(mixed(state + np.uint64(row)) >> np.uint64(2)) >= bar)
        values[row] *= factor
        slopes[row] *= factor
        if has_leaks:
            negatives[row] *= factor


@summing_part
def _sum(values: int, count: int) -> float:
    total = 0.0
    for row in range(count):
        total += doubles(values)[row]
    return total


@part
def _normalise(run: Any, layer: Any, unit: int) -> None:
    rows, values, normal = (
        run.rows,
        _at(run, layer, VALUES, unit),
        _at(run, layer, NORMALISED, unit),
    )
    mean = _sum(values, rows) / rows
    for row in range(rows):
        doubles(normal)[row] = doubles(values)[row] - mean
    scale = 1 / math.sqrt(inner(normal, normal, rows) / rows + VARIANCE_FLOOR)
    doubles(_at(run, layer, SPREADS, 0))[unit] = scale
    gain, shift = doubles(run.point)[layer.gains + unit], doubles(run.point)[layer.shifts + unit]
    for row in range(rows):
        doubles(normal)[row] *= scale
        doubles(values)[row] = gain * doubles(normal)[row] + shift


@part
def _backward(run: Any, layer: Any) -> None:
    """From the derivatives by the layer's outputs to those by its weighted sums."""
    rows, gradient = run.rows, doubles(run.gradient)
    for unit in range(layer.units):
        deltas, slopes = _at(run, layer, DELTAS, unit), _at(run, layer, SLOPES, unit)
        if layer.leaks:
            gradient[layer.leaks + unit] += inner(deltas, _at(run, layer, NEGATIVES, unit), rows)
        for row in range(padded(rows)):
            doubles(deltas)[row] *= doubles(slopes)[row]
        if layer.gains:
            normal = _at(run, layer, NORMALISED, unit)
            by_gain, by_shift = inner(deltas, normal, rows), _sum(deltas, rows)
            gradient[layer.gains + unit] += by_gain
            gradient[layer.shifts + unit] += by_shift
            scale = doubles(run.point)[layer.gains + unit]
            scale *= doubles(_at(run, layer, SPREADS, 0))[unit]
            level, tilt = by_shift / rows, by_gain / rows
            for row in range(rows):
                doubles(deltas)[row] = scale * (
                    doubles(deltas)[row] - level - tilt * doubles(normal)[row]
                )


@Callback
def predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The parameters are the layers, how many to run, the most units of one, and the weights."""
    given, stride, rows = words(parameters), stride_for(count), padded(count)
    layers, depth, plane, weights = given[0], given[1], stride * (given[2] + 1), given[3]
    scratch = np.empty(2 * plane + stride)
    source, target = address_of(scratch), address_of(scratch) + 8 * plane
    for j in range(width):
        copy_bytes(source + 8 * j * stride, columns + 8 * j * count, 8 * count)
        fill(source + 8 * (j * stride + count), rows - count, 0.0)
    for number in range(depth):
        layer = layer_at(layers, number)
        shape = layer.units, layer.inputs + 1
        fill(source + 8 * layer.inputs * stride, rows, 1.0)
        multiply(weights + 8 * layer.weights, shape[1], 1, shape, source, target, rows, stride)
        for unit in range(layer.units if number < depth - 1 else 0):
            values, slopes = target + 8 * unit * stride, address_of(scratch) + 16 * plane
            activate(layer.activation, leak_of(layer, weights, unit), values, slopes, rows)
        source, target = target, source
    units, first = layer_at(layers, depth - 1).units, depth % 2 * plane
    for k in range(units):
        for row in range(count):
            doubles(out)[row * units + k] = scratch[first + k * stride + row]


@Callback
def mean_of(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The parameters are a predictor, the number of further ones, and those."""
    first, others = words(parameters)[0], words(parameters)[1]
    scratch = np.empty(count * words(first)[OUTPUTS])
    run(first, width, columns, count, out)
    for member in range(others):
        run(words(parameters)[2 + member], width, columns, count, address_of(scratch))
        for i in range(len(scratch)):
            doubles(out)[i] += scratch[i]
    for i in range(len(scratch)):
        doubles(out)[i] /= others + 1
