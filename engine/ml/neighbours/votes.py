"""From the neighbours that `search.nearest` finds to predictions."""

import math

import numpy as np

from ...jit import Callback, part
from ...memory import address_of, doubles, words
from ..predictors import OUTPUTS, run
from .heaps import ENTRY, KEY, VALUE

WEIGHTINGS = "uniform", "distance", "similarity"
_UNIFORM, _DISTANCE, _SIMILARITY = range(3)
# The parameters. CLASSES is 0 for a mean. KS is the address of SIZES numbers of neighbours.
_SEARCH, _WEIGHTING, _CLASSES, _SIZES, _KS = range(5)


@part
def _found(parameters: int, width: int, columns: int, count: int) -> np.ndarray:
    search = words(parameters)[_SEARCH]
    entries = np.empty((count, words(search)[OUTPUTS] // ENTRY, ENTRY))
    run(search, width, columns, count, address_of(entries))
    return entries


@part
def _weight(weighting: int, distance: float, least: float) -> float:
    """As a share of the nearest row's, so that it cannot overflow."""
    if math.isnan(distance):
        return 0.0
    if weighting == _DISTANCE:
        return 1.0 if distance == least else least / distance
    return max(1 - distance, 0.0) / (1 - least) if weighting == _SIMILARITY and least < 1 else 1.0


@Callback
def shares(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Each class's share of the weight."""
    entries, classes = _found(parameters, width, columns, count), words(parameters)[_CLASSES]
    for row in range(count):
        votes, total = doubles(out + 8 * row * classes), 0.0
        for k in range(classes):
            votes[k] = 0.0
        for i in range(entries.shape[1]):
            weight = _weight(
                words(parameters)[_WEIGHTING], entries[row, i, KEY], entries[row, 0, KEY]
            )
            if weight > 0:
                votes[int(entries[row, i, VALUE])] += weight
                total += weight
        for k in range(classes):
            votes[k] /= total


@Callback
def answers(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """For each k, the weighted mean, or the heaviest class; of equal ones, the first."""
    given, entries = words(parameters), _found(parameters, width, columns, count)
    votes, so_far = np.zeros(given[_CLASSES]), np.empty(entries.shape[1])
    for row in range(count):
        answer, total, gaps, first = math.nan, 0.0, 0.0, entries[row, 0, VALUE]
        for i in range(len(so_far)):
            weight = _weight(given[_WEIGHTING], entries[row, i, KEY], entries[row, 0, KEY])
            target = entries[row, i, VALUE]
            if weight > 0 and len(votes):
                votes[int(target)] += weight
                lead = votes[int(target)] - votes[int(answer)] if i else 1.0
                answer = target if lead > 0 or (lead == 0 and target < answer) else answer
            elif weight > 0:
                total, gaps = total + weight, gaps + weight * (target - first)
                answer = first + gaps / total
            so_far[i] = answer
        for i in range(len(so_far) if len(votes) else 0):
            if not math.isnan(entries[row, i, VALUE]):
                votes[int(entries[row, i, VALUE])] = 0.0
        for i in range(given[_SIZES]):
            doubles(out)[row * given[_SIZES] + i] = so_far[
                min(words(given[_KS])[i], len(so_far)) - 1
            ]


@Callback
def pairs(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    """Each neighbour's target and distance."""
    entries = _found(parameters, width, columns, count)
    for row in range(count):
        for i in range(entries.shape[1]):
            pair = doubles(out + 16 * (row * entries.shape[1] + i))
            pair[0], pair[1] = entries[row, i, VALUE], entries[row, i, KEY]
