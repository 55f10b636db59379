"""Where a network keeps its parameters and its blocks, and what its units compute."""

from typing import Any

import numpy as np

from ...chance import mixed
from ...jit import inlined_part, part
from ...memory import doubles, record_at
from ..losses import decay, sigmoid
from .grids import Step

ACTIVATIONS = "relu", "leaky_relu", "prelu", "sigmoid", "tanh"
SIGMOID, TANH = 3, 4
# What multiplies a negative input; for PReLU, at the start.
LEAKS = {"leaky_relu": 0.01, "prelu": 0.1}

# The planes of a layer's scratch. Each has a run for each point of each unit, and one more for the
# bias. Only a convolution has WINNERS: which place of its pool gave each value.
VALUES, DELTAS, SLOPES, NORMALISED, NEGATIVES, STATISTICS, WINNERS = range(7)

# As in a `Step`.
_GRID_WORDS = [
    *("channels", "height", "width", "made_height", "made_width"),
    *("window_height", "window_width", "pool_height", "pool_width"),
]
_WORDS = [
    # `weights` is the place of a matrix among the parameters, with a row for each unit and the
    # biases last. `scratch` counts runs.
    *("inputs", "units", "points", "weights", "scratch"),
    # The places of vectors with a number for each unit, or 0.
    *("gains", "shifts", "leaks", "means", "deviations"),
    *_GRID_WORDS,
    # What all the layers of a network share. A series is shifted only along its line.
    *("layers", "activation", "shift_down", "shift_across", "flip"),
]
LAYER = np.dtype([(name, np.int64) for name in _WORDS] + [("leak", float), ("dropout", float)])
_layer_at = record_at(LAYER)
_LAYER_BYTES = LAYER.itemsize


@inlined_part
def layer_at(layers: int, number: int) -> Any:
    return _layer_at(layers + number * _LAYER_BYTES)


def layers_of(steps: list[Step], activation: str, *vectors: str) -> tuple[np.ndarray, int]:
    """A record for each layer, and the number of parameters.

    All the matrices come first, then any leaks, and then those `vectors` of each hidden layer.
    """
    shared = {"layers": len(steps), "activation": ACTIVATIONS.index(activation)}
    records, size = [], 0
    for step in steps:
        own = {"inputs": step.inputs, "units": step.made.channels, "points": step.made.points}
        own |= zip(_GRID_WORDS, step.given + step.made[1:] + step.window + step.pool, strict=True)
        fields = shared | own | {"weights": size, "leak": LEAKS.get(activation, 0.0)}
        records.append(tuple(fields.get(name, 0) for name in LAYER.names or ()))
        size += step.made.channels * (step.inputs + 1)
    layers = np.array(records, LAYER)
    for name in ("leaks",) * (activation == "prelu") + vectors:
        for layer in layers[:-1]:
            layer[name], size = size, size + int(layer["units"])
    return layers, size


def place_scratch(layers: np.ndarray, first: int) -> int:
    """Give the layers their planes, from that run on. Returns the run after the last."""
    runs = (WINNERS + (layers["window_width"] > 0)) * (layers["units"] * layers["points"] + 1)
    layers["scratch"] = first + runs.cumsum() - runs
    return first + int(runs.sum())


@inlined_part
def plane_of(run: Any, layer: Any, plane: int, unit: int = 0) -> int:
    """The address of that unit's first run."""
    runs = plane * (layer.units * layer.points + 1) + unit * layer.points
    return run.scratch + 8 * run.stride * (layer.scratch + runs)


@inlined_part
def draws_of(run: Any, purpose: int) -> np.uint64:
    """Where a stream of random numbers starts that is this block's own, at this step."""
    state = mixed(np.uint64(run.seed))
    for word in (run.stream, run.steps, run.first, purpose):
        state = mixed(state + np.uint64(word))
    return state


def matrix_of(layer: Any, parameters: np.ndarray) -> np.ndarray:
    """A view of that layer's weights, in each row of parameters."""
    start, shape = layer["weights"], (layer["units"], layer["inputs"] + 1)
    return parameters[..., start : start + shape[0] * shape[1]].reshape(
        *parameters.shape[:-1], *shape
    )


def inputs_by_units(layer: Any, matrix: np.ndarray) -> np.ndarray:
    """The weights in a matrix. A filter's are kept by column, then line, then channel."""
    window = layer["window_width"], layer["window_height"]
    return (matrix[:, :-1].reshape(len(matrix), *window, -1) if window[0] else matrix[:, :-1]).T


def features_of(layer: Any) -> np.ndarray:
    """Which input each weight of a unit takes. For a filter, the first of that channel."""
    places = np.arange(layer["inputs"])
    if layer["window_width"]:
        return places % layer["channels"] * layer["height"] * layer["width"]
    return places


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
