"""A network's passes over a block of rows: forward to predict, and also back to learn."""

from typing import Any

import numpy as np

from ...chance import mixed
from ...jit import Callback, part
from ...memory import address_of, copy_bytes, doubles, invoke, words
from ..optimisers.runs import run_at
from ..predictors import OUTPUTS, run
from ..products import add_inner_products, fill, inner, multiply, padded, stride_for
from .augmenting import augment
from .convolutions import convolve, convolve_back
from .layers import (
    DELTAS,
    NEGATIVES,
    SLOPES,
    VALUES,
    WINNERS,
    activate,
    draws_of,
    layer_at,
    leak_of,
    plane_of,
)
from .normalising import normalise, normalise_back


@Callback
def add_block(address: int) -> None:
    run = run_at(address)
    first, count, stride = layer_at(run.model, 0), padded(run.rows), run.stride
    features = inputs = augment(run, first) if first.shift_across or first.flip else run.block
    for number in range(first.layers - 1):
        layer = layer_at(run.model, number)
        out, winners = plane_of(run, layer, VALUES), plane_of(run, layer, WINNERS)
        _weigh(layer, run.point, inputs, out, winners, count, stride)
        _forward(run, layer)
        inputs = out
    last = layer_at(run.model, first.layers - 1)
    _weigh(last, run.point, inputs, plane_of(run, last, DELTAS), 0, count, stride)
    invoke(run.add_losses, (address, plane_of(run, last, DELTAS), plane_of(run, last, SLOPES)))
    for number in range(first.layers - 1, 0, -1):
        layer, below = layer_at(run.model, number), layer_at(run.model, number - 1)
        _weigh_back(run, layer, plane_of(run, below, VALUES), plane_of(run, below, DELTAS))
        _backward(run, below)
    _weigh_back(run, first, features, 0)


@part
def _weigh(
    layer: Any, parameters: int, inputs: int, out: int, winners: int, count: int, stride: int
) -> None:
    weights, terms = parameters + 8 * layer.weights, layer.inputs + 1
    if layer.window_width:
        convolve(layer, weights, inputs, out, winners, count, stride)
    else:
        multiply(weights, terms, 1, (layer.units, terms), inputs, out, count, stride)


@part
def _weigh_back(run: Any, layer: Any, inputs: int, out: int) -> None:
    """Add to the gradient of the layer's weights. Unless 0, `out` gets that of its inputs."""
    if layer.window_width:
        convolve_back(run, layer, inputs, out)
        return
    count, stride, terms = padded(run.rows), run.stride, layer.inputs + 1
    weights, gradient = run.point + 8 * layer.weights, run.gradient + 8 * layer.weights
    deltas = plane_of(run, layer, DELTAS)
    add_inner_products(deltas, inputs, (layer.units, terms), count, stride, gradient, terms, False)
    if out:
        multiply(weights, 1, terms, (layer.inputs, layer.units), deltas, out, count, stride)


@part
def _forward(run: Any, layer: Any) -> None:
    count = padded(run.rows)
    fill(plane_of(run, layer, VALUES, layer.units), count, run.one)
    for unit in range(layer.units):
        if layer.gains:
            normalise(run, layer, unit)
        leak = leak_of(layer, run.point, unit)
        for place in range(unit * layer.points, (unit + 1) * layer.points):
            at = 8 * place * run.stride
            values, slopes = plane_of(run, layer, VALUES) + at, plane_of(run, layer, SLOPES) + at
            negatives = plane_of(run, layer, NEGATIVES) + at
            for row in range(count if layer.leaks else 0):
                doubles(negatives)[row] = min(doubles(values)[row], 0.0)
            activate(layer.activation, leak, values, slopes, count)
            if layer.dropout:
                _drop(run, layer, draws_of(run, layer.scratch + place), values, slopes, negatives)


@part
def _drop(run: Any, layer: Any, draws: np.uint64, values: int, slopes: int, negatives: int) -> None:
    bar, kept, has_leaks = int(layer.dropout * 2.0**62), 1 / (1 - layer.dropout), layer.leaks
    for row in range(run.rows):
        factor = kept * (np.int64(mixed(draws + np.uint64(row)) >> np.uint64(2)) >= bar)
        doubles(values)[row] *= factor
        doubles(slopes)[row] *= factor
        if has_leaks:
            doubles(negatives)[row] *= factor


@part
def _backward(run: Any, layer: Any) -> None:
    """From the derivatives by the layer's outputs to those by its weighted sums."""
    for unit in range(layer.units):
        for place in range(unit * layer.points, (unit + 1) * layer.points):
            at = 8 * place * run.stride
            deltas, slopes = plane_of(run, layer, DELTAS) + at, plane_of(run, layer, SLOPES) + at
            if layer.leaks:
                by_leak = inner(deltas, plane_of(run, layer, NEGATIVES) + at, run.rows)
                doubles(run.gradient)[layer.leaks + unit] += by_leak
            for row in range(padded(run.rows)):
                doubles(deltas)[row] *= doubles(slopes)[row]
        if layer.gains:
            normalise_back(run, layer, unit)


@Callback
def predict(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The parameters are the layers, how many to run, the most outputs of one, and the weights."""
    given, stride, rows = words(parameters), stride_for(count), padded(count)
    layers, depth, plane, weights = given[0], given[1], stride * (given[2] + 1), given[3]
    scratch = np.empty(2 * plane + stride)
    source, target, outputs = address_of(scratch), address_of(scratch) + 8 * plane, width
    for j in range(width):
        copy_bytes(source + 8 * j * stride, columns + 8 * j * count, 8 * count)
        fill(source + 8 * (j * stride + count), rows - count, 0.0)
    for number in range(depth):
        layer = layer_at(layers, number)
        fill(source + 8 * outputs * stride, rows, 1.0)
        _weigh(layer, weights, source, target, 0, rows, stride)
        outputs = layer.units * layer.points
        for unit in range(layer.units if number < depth - 1 else 0):
            leak, slopes = leak_of(layer, weights, unit), address_of(scratch) + 16 * plane
            for place in range(unit * layer.points, (unit + 1) * layer.points):
                activate(layer.activation, leak, target + 8 * place * stride, slopes, rows)
        source, target = target, source
    for k in range(outputs):
        for row in range(count):
            doubles(out)[row * outputs + k] = scratch[depth % 2 * plane + k * stride + row]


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
