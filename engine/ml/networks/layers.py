"""Where a network keeps its parameters and its blocks, and what its units compute."""

from itertools import pairwise
from typing import Any

import numpy as np

from ...jit import inlined_part, part
from ...memory import doubles, record_at
from ..losses import decay, sigmoid

ACTIVATIONS = "relu", "leaky_relu", "prelu", "sigmoid", "tanh"
SIGMOID, TANH = 3, 4
# What multiplies a negative input; for PReLU, at the start.
LEAKS = {"leaky_relu": 0.01, "prelu": 0.1}

# The planes of a layer's scratch. Each has a run for each unit, and one more for the bias.
VALUES, DELTAS, SLOPES, NORMALISED, NEGATIVES, SPREADS, PLANES = range(7)

# `weights` is the place of a matrix among the parameters, with a row for each unit and the biases
# last. `gains`, `shifts` and `leaks` are those of vectors, or 0. `scratch` counts runs.
_PLACES = (
    "inputs",
    "units",
    "weights",
    "gains",
    "shifts",
    "leaks",
    "scratch",
    "layers",
    "activation",
)
LAYER = np.dtype([(name, np.int64) for name in _PLACES] + [("leak", float), ("dropout", float)])
_layer_at = record_at(LAYER)
_LAYER_BYTES = LAYER.itemsize


@inlined_part
def layer_at(layers: int, number: int) -> Any:
    return _layer_at(layers + number * _LAYER_BYTES)


def layers_of(
    sizes: list[int], activation: str, batch_norm: bool = False, dropout: float = 0.0
) -> tuple[np.ndarray, int]:
    """A record for each layer, and the number of parameters. All the matrices come first."""
    layers = np.zeros(len(sizes) - 1, LAYER)
    layers["inputs"], layers["units"], layers["layers"] = sizes[:-1], sizes[1:], len(layers)
    layers["activation"], layers["dropout"] = ACTIVATIONS.index(activation), dropout
    layers["leak"], size, runs = LEAKS.get(activation, 0.0), 0, 0
    for layer, (inputs, units) in zip(layers, pairwise(sizes), strict=True):
        layer["weights"], layer["scratch"] = size, runs
        size, runs = size + units * (inputs + 1), runs + PLANES * (units + 1)
    for name in ["leaks"] * (activation == "prelu") + ["gains", "shifts"] * batch_norm:
        for layer in layers[:-1]:
            layer[name], size = size, size + int(layer["units"])
    return layers, size


def matrix_of(layer: Any, parameters: np.ndarray) -> np.ndarray:
    """A view of that layer's weights, in each row of parameters."""
    start, shape = layer["weights"], (layer["units"], layer["inputs"] + 1)
    return parameters[..., start : start + shape[0] * shape[1]].reshape(
        *parameters.shape[:-1], *shape
    )


def vector_of(layer: Any, name: str, parameters: np.ndarray) -> np.ndarray:
    return parameters[..., layer[name] : layer[name] + layer["units"]]


@inlined_part
def leak_of(layer: Any, parameters: int, unit: int) -> float:
    return doubles(parameters)[layer.leaks + unit] if layer.leaks else layer.leak


@part
def activate(activation: int, leak: float, values: int, slopes: int, count: int) -> None:
    """Turn a unit's inputs into its outputs, and write the derivative of each."""
    x, slope = doubles(values), doubles(slopes)
    if activation == SIGMOID:
        for row in range(count):
            y = x[row] = sigmoid(x[row])
            slope[row] = y * (1 - y)
    elif activation == TANH:
        for row in range(count):
            small = decay(2 * x[row])
            y = x[row] = (1 - small if x[row] > 0 else small - 1) / (1 + small)
            slope[row] = 1 - y * y
    else:
        for row in range(count):
            factor = slope[row] = 1.0 if x[row] > 0 else leak
            x[row] *= factor
