"""The compiled part of a fitted model, which SQL and Python both run on blocks of rows."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import read_only, start_of
from ..jit import Callback, kernel, part
from ..memory import address_of, copy_bytes, doubles, invoke, words
from ..parallel import over_rows, stop_flag
from ..transposing import as_columns
from .losses import sigmoid

# The words of a predictor, before its parameters.
KERNEL, OUTPUTS, BLOCK, _HEADER_WORDS = range(4)
_ONE_HOT_BLOCK = 64
_WORD, _DOUBLE = struct.Struct("q"), struct.Struct("d")


class Predictor:
    """`kernel(parameters, width, columns, count, out)` gives `outputs` doubles for each row.

    `columns` holds `width` runs of `count` doubles, and `out` takes one row after another. NaN is
    NULL. Each parameter is a word: an int, a float, the address of an array, or that of another
    predictor, for `run`. `block` is the most rows for a call, and `steps` is a row's cost.
    """

    def __init__(
        self,
        kernel: Callback,
        parameters: Sequence[Any],
        outputs: int = 1,
        *,
        steps: int = 32,
        block: int = 256,
        handles_nulls: bool = False,
    ) -> None:
        self.outputs, self.steps, self.block = outputs, steps, block
        # If not, rows with a NULL feature get NULL, whatever the kernel gave for them.
        self.handles_nulls = handles_nulls
        self._kept, given = [], [kernel.address, outputs, block]
        for each in parameters:
            given.append(each if type(each) is int else self._word(each))
        self._words = np.array(given, np.int64)
        self.address = start_of(self._words)

    def _word(self, parameter: Any) -> int:
        if isinstance(parameter, Predictor):
            self._kept.append(parameter)
            return parameter.address
        if (array := np.asarray(parameter, order="C")).ndim:
            self._kept.append(array)
            return start_of(array)
        number = array.item()
        return number if isinstance(number, int) else _WORD.unpack(_DOUBLE.pack(number))[0]

    def then(self, kernel: Callback, *parameters: Any, **changes: Any) -> "Predictor":
        """One that runs this one, which is its first parameter."""
        same: dict[str, Any] = {"outputs": self.outputs, "steps": self.steps, "block": self.block}
        same["handles_nulls"] = self.handles_nulls
        return Predictor(kernel, [self, *parameters], **same | changes)

    def for_users_rows(self, one_hot: np.ndarray | None) -> "Predictor":
        """`one_hot` counts the categories of each feature that must first be spread out."""
        whole = (
            self if one_hot is None else self.then(_spread, np.maximum(one_hot, 1).sum(), one_hot)
        )
        return whole if self.handles_nulls else whole.then(_blank_incomplete, handles_nulls=True)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The outputs for a matrix of features, on every core."""
        out, stop = np.empty((len(rows), self.outputs)), stop_flag()
        given = self.address, read_only(np.ascontiguousarray(rows))
        over_rows(lambda a, b: _run_rows(*given, a, b, stop, out), len(rows), self.steps, stop)
        return out


@part
def run(predictor: int, width: int, columns: int, count: int, out: int) -> None:
    invoke(words(predictor)[KERNEL], (predictor + 8 * _HEADER_WORDS, width, columns, count, out))


@kernel
def _run_rows(
    predictor: int, rows: np.ndarray, start: int, end: int, stop: np.ndarray, out: np.ndarray
) -> None:
    width, block = rows.shape[1], words(predictor)[BLOCK]
    columns = np.empty(width * min(block, end - start))
    for first in range(start, end, block):
        if stop[0]:
            return
        count = min(block, end - first)
        as_columns(address_of(rows) + 8 * first * width, width, count, address_of(columns), count)
        target = address_of(out) + 8 * first * out.shape[1]
        run(predictor, width, address_of(columns), count, target)


@Callback
def _blank_incomplete(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    inner, nulls = words(parameters)[0], 0
    run(inner, width, columns, count, out)
    for i in range(width * count):
        nulls += math.isnan(doubles(columns)[i])
    outputs = words(inner)[OUTPUTS]
    for i in range(width * count if nulls else 0):
        for k in range(outputs if math.isnan(doubles(columns)[i]) else 0):
            doubles(out)[i % count * outputs + k] = math.nan


@Callback
def _spread(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    inner, spread_width, sizes = words(parameters)[0], words(parameters)[1], words(parameters)[2]
    spread = np.empty(spread_width * min(count, _ONE_HOT_BLOCK))
    for first in range(0, count, _ONE_HOT_BLOCK):
        rows, place = min(_ONE_HOT_BLOCK, count - first), address_of(spread)
        for j in range(width):
            column = columns + 8 * (j * count + first)
            copy_bytes(place, column, 8 * rows)
            for category in range(words(sizes)[j]):
                for row in range(rows):
                    code = doubles(column)[row]
                    flag = 1.0 if code == category else 0.0 if code == code else code
                    doubles(place)[category * rows + row] = flag
            place += 8 * rows * max(words(sizes)[j], 1)
        target = out + 8 * first * words(inner)[OUTPUTS]
        run(inner, spread_width, address_of(spread), rows, target)


@Callback
def likeliest(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The place of the highest output of the first parameter; of equal ones, the first."""
    inner = words(parameters)[0]
    classes = words(inner)[OUTPUTS]
    scores = np.empty(count * classes)
    run(inner, width, columns, count, address_of(scores))
    for row in range(count):
        best, highest = math.nan, -math.inf
        for k in range(classes):
            if scores[row * classes + k] > highest:
                best, highest = float(k), scores[row * classes + k]
        doubles(out)[row] = best


@Callback
def softmax(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Probabilities whose logarithms are the first parameter's outputs, less a constant."""
    inner = words(parameters)[0]
    classes = words(inner)[OUTPUTS]
    run(inner, width, columns, count, out)
    # `losses.softmax` serves any step, and is a tenth slower here.
    for row in range(count):
        scores, highest, total = doubles(out + 8 * row * classes), -math.inf, 0.0
        for k in range(classes):
            highest = max(highest, scores[k])
        for k in range(classes):
            scores[k] = 1.0 if scores[k] - highest == 0 else math.exp(scores[k] - highest)
            total += scores[k]
        for k in range(classes):
            scores[k] /= total


@Callback
def squashed(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """The sigmoid of the first parameter's one output."""
    run(words(parameters)[0], width, columns, count, out)
    for row in range(count):
        doubles(out)[row] = sigmoid(doubles(out)[row])
