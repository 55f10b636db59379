"""Gradients of a factorisation: of one rating at a time, or of all. Vectors are padded singles."""

import math
from typing import Any

import numpy as np

from ...jit import inlined_part, kernel
from ...memory import address_of, copy_bytes
from ...singles import SINGLES_BYTES, add_scaled, every, fused, load, store, times, total
from ..losses import loss_gradient, loss_value


@inlined_part
def _dot(x: int, y: int, size: int) -> float:
    sums = every(0.0)
    for at in range(0, size, SINGLES_BYTES):
        sums = fused(load(x + at), load(y + at), sums)
    return total(sums)


@inlined_part
def _moved(own: Any, other: Any, slope: Any, alpha: Any, rates: int) -> Any:
    return fused(load(rates), fused(slope, other, times(alpha, own)), own)


@inlined_part
def _step(x: int, y: int, slope: float, alpha: float, rates: int, size: int) -> None:
    """`rates` has minus the rate of each of a user's coordinates, and then of an item's."""
    slopes, alphas = every(slope), every(alpha)
    for at in range(0, size, SINGLES_BYTES):
        user, item = load(x + at), load(y + at)
        store(x + at, _moved(user, item, slopes, alphas, rates + at))
        store(y + at, _moved(item, user, slopes, alphas, rates + size + at))


@kernel
def descend(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    rates: np.ndarray,
    loss: int,
    shift: float,
    alpha: float,
    stop: np.ndarray,
) -> None:
    """A step for each rating, in the order given."""
    size = 4 * users.shape[1]
    for i in range(len(rows)):
        if stop[0]:
            return
        x, y = address_of(users) + size * rows[i], address_of(items) + size * columns[i]
        slope = loss_gradient(loss, shift + _dot(x, y, size), float(values[i]))
        _step(x, y, slope, alpha, address_of(rates), size)


@kernel
def descend_with_history(
    order: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    traces: np.ndarray,
    rates: np.ndarray,
    shift: float,
    alpha: float,
    stop: np.ndarray,
) -> None:
    """The steps of SVD++, a user at a time. `rates` has a third row, for the traces.

    A user's history is the sum of the traces of the n items rated, over √n. Each step would move
    all n traces alike, so it moves only the history, and they catch up after the user's last.
    """
    size, room = 4 * users.shape[1], np.empty((3, users.shape[1]), np.float32)
    history, before, whole = address_of(room), address_of(room) + size, address_of(room) + 2 * size
    own_rates, alphas = address_of(rates), every(alpha)
    for user in order:
        if stop[0]:
            return
        x, first, last = address_of(users) + size * user, offsets[user], offsets[user + 1]
        share = 1 / math.sqrt(last - first)
        for j in range(room.shape[1]):
            room[0, j] = 0
        for i in range(first, last):
            add_scaled(history, share, address_of(traces) + size * columns[i], size)
        copy_bytes(before, history, size)
        for i in range(first, last):
            y = address_of(items) + size * columns[i]
            copy_bytes(whole, x, size)
            add_scaled(whole, 1.0, history, size)
            slope = every(shift + _dot(whole, y, size) - values[i])
            for at in range(0, size, SINGLES_BYTES):
                item, rate = load(y + at), own_rates + at
                store(x + at, _moved(load(x + at), item, slope, alphas, rate))
                store(y + at, _moved(item, load(whole + at), slope, alphas, rate + size))
                store(
                    history + at, _moved(load(history + at), item, slope, alphas, rate + 2 * size)
                )
        kept = math.pow(1.0 + rates[2, 0] * alpha, float(last - first))
        add_scaled(history, -kept, before, size)
        for i in range(first, last):
            trace = address_of(traces) + size * columns[i]
            add_scaled(trace, kept - 1, trace, size)
            add_scaled(trace, share, history, size)


@kernel
def add_gradients(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    loss: int,
    shift: float,
    gradients: np.ndarray,
    losses: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Each row's loss, and its gradient by the row's own vector."""
    size = 4 * own.shape[1]
    for row in range(first, last):
        x, lost = address_of(own) + size * row, 0.0
        for i in range(offsets[row], offsets[row + 1]):
            y, target = address_of(other) + size * columns[i], float(values[i])
            score = shift + _dot(x, y, size)
            lost += loss_value(loss, score, target)
            add_scaled(
                address_of(gradients) + size * row, loss_gradient(loss, score, target), y, size
            )
        losses[row] = lost


@kernel
def add_histories(
    offsets: np.ndarray, columns: np.ndarray, traces: np.ndarray, users: np.ndarray
) -> None:
    size = 4 * users.shape[1]
    for user in range(len(users)):
        share = 1 / math.sqrt(offsets[user + 1] - offsets[user])
        for i in range(offsets[user], offsets[user + 1]):
            add_scaled(
                address_of(users) + size * user, share, address_of(traces) + size * columns[i], size
            )
