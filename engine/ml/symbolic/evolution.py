"""Genetic programming: generations of formulas, each bred from the fittest of the last.

A formula is judged after the best line through its values, so it needs only the right shape.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...jit import kernel, part, summing_part
from ...memory import address_of, doubles
from ...parallel import over_rows
from .breeding import below, breed, copy, grow
from .formulas import ADD, CONSTANT, MUL, SUB, evaluate, room_for, simplified

_BLOCK = 256
_TOURNAMENT, _LONGEST_FIRST, _FINALISTS = 5, 15, 64
# Beside its size, a spread smaller than this is rounding noise.
_NOISE = 1e-13
# A share of the variance that is as good as none.
_PERFECT = 1e-13
# How many generations may still shorten a perfect formula.
_POLISHING = 5


class Settings(NamedTuple):
    population: int
    generations: int
    longest: int
    operations: np.ndarray
    parsimony: float
    sample: int
    seed: int


class Rows(NamedTuple):
    # For each block of rows, a run of each feature.
    blocks: np.ndarray
    # With mean 0 and a sum of squares of 1, unless it never varies.
    target: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, target: np.ndarray) -> "Rows":
        (count, width), centred = features.shape, target - target[0]
        centred -= centred.mean()
        size = min(count, _BLOCK)
        padded = np.concatenate([features, features[: -count % size]]).reshape(-1, size, width)
        return cls(padded.transpose(0, 2, 1).copy(), centred / (np.linalg.norm(centred) or 1))


def evolve(
    features: np.ndarray, target: np.ndarray, settings: Settings, stop: np.ndarray, done: np.ndarray
) -> np.ndarray:
    """The best formula found. `done` counts generations."""
    size, longest, count = settings.population, settings.longest, min(settings.sample, len(target))
    chosen = np.arange(count) * len(target) // count
    sample = Rows.of(features[chosen], target[chosen])
    parents, children = np.zeros((2, size, longest, 2))
    lengths, costs = np.zeros(size, np.int64), np.zeros(size)
    perfect = 0
    for generation in range(settings.generations):
        parents, children = children, parents
        given = settings.seed, generation, settings.operations, features.shape[1]
        _breed_all(*given, parents, costs, int(costs.argmin()), children, lengths)
        errors = _errors(children, lengths, sample, stop)
        costs = _costs(errors, lengths, settings)
        perfect += errors[costs.argmin()] <= _PERFECT
        if perfect > _POLISHING:
            done += settings.generations - generation
            break
        done += 1
    # A formula can have a pole that the sample missed.
    finalists = np.unique(costs, return_index=True)[1][:_FINALISTS]
    children, lengths = children[finalists], lengths[finalists]
    errors = _errors(children, lengths, Rows.of(features, target), stop)
    best = _costs(errors, lengths, settings).argmin()
    return (
        simplified(children[best, : lengths[best]])
        if errors[best] < 1
        else np.array([[CONSTANT, 0.0]])
    )


def _costs(errors: np.ndarray, lengths: np.ndarray, settings: Settings) -> np.ndarray:
    """A node must earn its keep by removing a share of the error that is left."""
    return np.log(np.maximum(errors, _PERFECT)) + settings.parsimony * lengths


def _errors(formulas: np.ndarray, lengths: np.ndarray, rows: Rows, stop: np.ndarray) -> np.ndarray:
    errors, steps = np.ones(len(formulas)), len(rows.target) * int(lengths.mean() + 2)
    over_rows(partial(_judge, formulas, lengths, *rows, stop, errors), len(formulas), steps, stop)
    return errors


def on_its_line(nodes: np.ndarray, values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The formula with these values, times a slope and plus an intercept, by least squares."""
    gaps, spread = values - values.mean(), float(target.std())
    if not gaps.any() or not spread:
        return np.array([[CONSTANT, target[0] + (target - target[0]).mean()]])
    # Digits that are only rounding would hide a slope of 1 and an intercept of 0.
    slope = float(f"{gaps @ (target - target.mean()) / (gaps @ gaps):.12g}")
    intercept = round(float((target - slope * values).mean()), 11 - math.floor(math.log10(spread)))
    line = [[MUL, 0], [CONSTANT, slope], *nodes, [CONSTANT, abs(intercept)]]
    return simplified(np.array([[SUB if intercept < 0 else ADD, 0], *line]))


@kernel
def _breed_all(
    seed: int,
    generation: int,
    operations: np.ndarray,
    width: int,
    parents: np.ndarray,
    costs: np.ndarray,
    fittest: int,
    children: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """The fittest parent lives on as the first child."""
    size, longest, dice = len(children), children.shape[1], np.empty(3, np.int64)
    for i in range(size):
        dice[0], dice[1], dice[2] = seed, generation * size + i, 0
        if not generation:
            lengths[i] = grow(dice, operations, width, children[i], 0, min(longest, _LONGEST_FIRST))
        elif not i:
            lengths[0] = copy(parents[fittest], 0, lengths[fittest], children[0], 0)
        else:
            parent, donor = parents[_winner(dice, costs)], parents[_winner(dice, costs)]
            lengths[i] = breed(dice, operations, width, parent, donor, children[i])


@part
def _winner(dice: np.ndarray, costs: np.ndarray) -> int:
    winner = below(dice, len(costs))
    for _ in range(_TOURNAMENT - 1):
        rival = below(dice, len(costs))
        winner = rival if costs[rival] < costs[winner] else winner
    return winner


@kernel
def _judge(
    formulas: np.ndarray,
    lengths: np.ndarray,
    blocks: np.ndarray,
    target: np.ndarray,
    stop: np.ndarray,
    errors: np.ndarray,
    first: int,
    last: int,
) -> None:
    """The share of the target's variance that the best line through each formula leaves."""
    size, count = blocks.shape[2], len(target)
    room, gaps = room_for(formulas.shape[1], size), np.empty(size)
    for i in range(first, last):
        origin = total = squares = products = 0.0
        for block in range(0 if stop[0] else len(blocks)):
            nodes, columns = address_of(formulas[i]), address_of(blocks[block])
            values = doubles(evaluate(nodes, lengths[i], columns, size, address_of(room)))
            origin = origin if block else values[0]
            for row in range(size):
                gaps[row] = values[row] - origin
            own = address_of(target) + 8 * block * size
            sums = _sums(address_of(gaps), own, min(size, count - block * size))
            total, squares, products = total + sums[0], squares + sums[1], products + sums[2]
        spread = squares - total * total / count
        if max(count * (_NOISE * origin) ** 2, 1e-280) < spread < math.inf:
            errors[i] = 1 - products / spread * products


@summing_part
def _sums(gaps: int, target: int, count: int) -> tuple[float, float, float]:
    total = squares = products = 0.0
    for row in range(count):
        gap = doubles(gaps)[row]
        total += gap
        squares += gap * gap
        products += gap * doubles(target)[row]
    return total, squares, products
