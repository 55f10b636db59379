"""Running a predictor on columns where they lie, and its outputs as an Arrow array."""

import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of, read_only
from ...engine.budget import thread_count
from ...engine.jit import Callback, kernel
from ...engine.limits import fits
from ...engine.memory import address_of, doubles, prefetch, words
from ...engine.ml.neighbours import distances
from ...engine.ml.predictors import BLOCK, Predictor, run
from ...engine.parallel import over_rows, shared_map, stop_flag
from ...engine.results import Like, nested
from ...engine.ticks.columns import array_of, doubles_of
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.words import Unfit, empty

# The steps that repay handing rows to an idle thread.
_WORTH_SHARING, _MOST_SHARES = 4_000_000, 16
_COPIES = 3


def outputs_of(predictor: Predictor, columns: Sequence[np.ndarray]) -> tuple[np.ndarray, bool]:
    """A row of outputs for each row, and whether any is NaN."""
    rows, stop, nulls = len(columns[0]), stop_flag(), []
    if not fits(8 * rows * predictor.outputs * _COPIES * thread_count()):
        raise Unfit("a batch of predictions does not fit in memory")
    out = empty(rows * predictor.outputs, np.float64).reshape(rows, predictor.outputs)
    given = predictor.address, np.array([column.ctypes.data for column in columns]), stop, out

    def some(start: int, end: int) -> None:
        nulls.append(_run_columns(*given, start, end))

    if threading.current_thread() is threading.main_thread():
        over_rows(some, rows, predictor.steps, stop)
    else:  # a flow's pieces can differ much in size
        shares = min(1 + rows * predictor.steps // _WORTH_SHARING, _MOST_SHARES)
        cuts = [rows * share // shares for share in range(shares + 1)]
        shared_map(lambda ends: some(*ends), list(pairwise(cuts)))
    return out, any(nulls) or bool(stop[0])


@kernel
def _run_columns(
    predictor: int, columns: np.ndarray, stop: np.ndarray, out: np.ndarray, start: int, end: int
) -> bool:
    width, block, outputs = len(columns), words(predictor)[BLOCK], out.shape[1]
    room, nulls = np.empty(width * block), 0
    for first in range(start, end, block):
        if stop[0]:
            break
        count, target = min(block, end - first), address_of(out) + 8 * first * outputs
        for j in range(width):
            source, copies = columns[j] + 8 * first, words(address_of(room) + 8 * j * count)
            # There are more columns than the processor follows by itself.
            for line in range(0, 8 * count, 64):
                prefetch(source + 8 * block + line)
            for i in range(count):
                copies[i] = words(source)[i]
        run(predictor, width, address_of(room), count, target)
        for i in range(count * outputs):
            nulls += doubles(target)[i] != doubles(target)[i]
    return nulls > 0


def as_array(out: np.ndarray, has_nan: bool, kind: Any, arrow: Any, labels: Any) -> pa.Array:
    """A list of numbers is NULL if they are all NaN. A struct that starts with NaN is left out."""
    if not isinstance(kind, list):
        return _column(out[:, 0], has_nan, kind, arrow, labels)
    (element,), (rows, each) = kind, out.shape
    fields = len(element) if isinstance(element, dict) else 1
    values, valid = out.reshape(-1, fields), np.full(rows, each > 0)
    offsets = np.multiply(np.arange(rows + 1), each // fields, empty(rows + 1))
    if has_nan:
        known = ~np.isnan(values[:, 0]).reshape(rows, -1)
        valid = np.count_nonzero(known, axis=1) > 0
        kept = known if isinstance(element, dict) else np.broadcast_to(valid[:, None], known.shape)
        values, offsets = values[kept.ravel()], offsets_of(kept.sum(axis=1))
    if isinstance(element, dict):
        parts = zip(values.T, element.values(), arrow.value_type, strict=True)
        children = [_column(x, has_nan, own, field.type, labels) for x, own, field in parts]
        child = nested(arrow.value_type, np.ones(len(values), np.bool_), children=children)
    else:
        child = _column(values[:, 0], has_nan, element, arrow.value_type, labels)
    return nested(arrow, valid, offsets, children=[child])


def _column(values: np.ndarray, has_nan: bool, kind: Any, arrow: Any, labels: Any) -> pa.Array:
    if kind is float:
        values = np.ascontiguousarray(values)
        return doubles_of(values) if has_nan else array_of(values.view(np.int64), arrow, np.True_)
    valid = values == values if has_nan else np.True_
    whole = empty(len(values))
    np.copyto(whole, np.where(valid, values, -1) if has_nan else values, "unsafe")
    if isinstance(kind, Like):
        return Chosen(whole, are_found=not has_nan).of([labels])
    return array_of(whole, arrow, valid)


def from_point(metric: int, power: float, point: np.ndarray) -> Predictor:
    """The distance of each row from a point, by a metric that needs no preparing. NaN spreads."""
    parameters = metric, float(power), read_only(point), np.ones(len(point))
    steps = len(point) * (100 if metric == distances.MINKOWSKI else 1)
    return Predictor(_from_point, parameters, steps=steps, block=64, handles_nulls=True)


@Callback
def _from_point(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    metric, power = words(parameters)[0], doubles(parameters)[1]
    point, scales = words(parameters)[2], words(parameters)[3]
    distances.totals_of(metric, power, point, columns, scales, width, count, out)
    for row in range(count):
        doubles(out)[row] = distances.finished(metric, power, doubles(out)[row], width)
