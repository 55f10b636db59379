"""Finding the best split of a node."""

import math

from ...chance import uniform
from ...jit import Callback, inlined_part, part
from ...memory import doubles, int32s, invoke, uint16s, words
from .criteria import NEARLY, NEGLIGIBLE, above, cost, least_side, times_log
from .histograms import clear, occupied, tally
from .kept import BYTE_CODES, completed
from .machine import as_word
from .records import (
    ABSOLUTE,
    ALL,
    CHOICE_BYTES,
    EACH,
    NEWTON,
    RANDOM,
    SQUARES,
    Bench,
    Choice,
    Grower,
    bench_at,
    choice_at,
    grower_at,
    node_at,
)

# A gain, the place of the last code that goes left or else -1, and the left's first two sums.
Cut = tuple[float, int, float, float]


@Callback
def examine(grower: int, task: int, member: int) -> None:
    """Put the best split by one task's features among the `choices`."""
    g = grower_at(grower, 0)
    node, bench, best = (
        node_at(g.nodes, g.node),
        bench_at(g.benches, member),
        choice_at(g.choices, task),
    )
    first = g.first_tried + task * g.task_features
    last = min(first + g.task_features, g.last_tried)
    best.feature, best.merit = -1, 0.0 if g.by_ratio else g.least_gain
    for i in range(first, last):
        feature = g.chosen - 1 if g.chosen else as_word(int32s(g.shuffled)[i])
        size, order = words(g.sizes)[feature], bench.order
        is_kept = node.histogram != 0 and size < BYTE_CODES
        is_plain = g.is_plain != 0 and not words(g.categories)[feature]
        if not is_kept:
            sums, listed = bench.sums, tally(g, bench, node, feature)
        else:
            sums = completed(g, node, feature, size + 1)
            if is_plain and not doubles(sums)[2 * size]:
                # An empty bin cannot beat the one before it.
                order, listed = g.ascending, size
            else:
                listed = occupied(sums, 2, size + 1, order)
        if listed > 1 and is_plain and uint16s(order)[listed - 1] != size:
            least = least_side(g)
            cut = plain_cut(g, sums, order, listed, g.totals, least, best.merit)
            if cut[1] >= 0:
                _choose(best, feature, order, listed, cut)
                while is_kept and not doubles(sums)[2 * best.next]:
                    best.next += 1
        elif listed > 1:
            choice = g.choices + task * CHOICE_BYTES
            invoke(g.judge, (grower, member, feature, sums, listed, choice))
        if not is_kept:
            clear(g, bench, size + 1, listed)
        if best.merit >= g.perfect:
            break


@inlined_part
def _choose(best: Choice, feature: int, order: int, codes: int, cut: Cut) -> None:
    best.gain, best.position, best.left_weight, best.left_total = cut
    best.feature, best.merit, best.branches, best.codes = feature, cut[0], 2, codes
    best.cut, best.next = uint16s(order)[cut[1]], uint16s(order)[cut[1] + 1]
    best.has_nulls, best.null_branch = False, ALL


@inlined_part
def plain_cut(
    g: Grower, address: int, order: int, codes: int, known: int, least: float, bar: float
) -> Cut:
    """The best cut by the squares of one output, if its gain beats `bar`."""
    sums, weight, total, penalty = doubles(address), doubles(known)[0], doubles(known)[1], g.penalty
    whole = total * total / (weight + penalty)
    needed, scale = whole + above(g, bar) / g.scale, g.scale
    left = part_of_total = best_left = best_part = 0.0
    position = -1
    for i in range(codes - 1):
        code = as_word(uint16s(order)[i])
        left, part_of_total = left + sums[2 * code], part_of_total + sums[2 * code + 1]
        if left < least:
            continue
        if weight - left < least:
            break
        a, b, rest = left + penalty, weight + penalty - left, total - part_of_total
        # Both sides' squares over one denominator, so that only a new best costs a division.
        squares = part_of_total * part_of_total * b + rest * rest * a
        if squares > needed * (a * b):
            bar, position = scale * (squares / (a * b) - whole), i
            needed, best_left, best_part = whole + above(g, bar) / scale, left, part_of_total
    return bar, position, best_left, best_part


@Callback
def judge(grower: int, member: int, feature: int, sums: int, listed: int, choice: int) -> None:
    """Improve the choice by a feature that has NULLs or categories, or by any other rule."""
    g = grower_at(grower, 0)
    bench, best, lanes = bench_at(g.benches, member), choice_at(choice, 0), g.lanes
    size, is_category = words(g.sizes)[feature], words(g.categories)[feature] > 0
    order, nulls, known = (
        uint16s(bench.order),
        doubles(sums + 8 * lanes * size),
        doubles(bench.known),
    )
    has_nulls = order[listed - 1] == size
    codes, rule = listed - has_nulls, g.category_rule if is_category else g.number_rule
    if codes < 2 and g.criterion != NEWTON:
        return
    for lane in range(lanes):
        known[lane] = doubles(g.totals)[lane] - (0.0 if g.criterion == NEWTON else nulls[lane])
    if is_category and rule != EACH:
        invoke(g.arrange, (grower, member, feature, sums, codes))
    if g.criterion == NEWTON:
        _place_nulls(g, bench, best, feature, sums, codes, has_nulls)
        return
    if g.criterion == ABSOLUTE:
        invoke(g.deviations, (grower, member, feature, codes, as_word(rule == EACH)))
    branches, bar = codes if rule == EACH else 2, g.least_gain if g.by_ratio else best.merit
    least = g.min_leaf * NEARLY - nulls[_count_lane(g)] / branches
    if rule == EACH:
        cut, spread = _branch_for_each(g, bench, sums, codes, least, bar)
    else:
        if g.is_plain:
            least = max(least, NEGLIGIBLE * doubles(g.totals)[0])
            cut = plain_cut(g, sums, bench.order, codes, bench.known, least, bar)
        else:
            only = _random_place(g, bench, feature, codes) if rule == RANDOM else -1
            cut = _any_cut(g, bench, sums, codes, least, bar, only)
        spread = times_log(cut[2]) + times_log(known[0] - cut[2]) if g.by_ratio else 0.0
    if cut[1] < 0:
        return
    merit = cut[0]
    if g.by_ratio:
        weight = doubles(g.totals)[0]
        merit *= weight / (times_log(weight) - spread - times_log(nulls[0]))
        if not merit > above(g, best.merit):
            return
    _choose(best, feature, bench.order, codes, cut)
    best.merit, best.branches, best.has_nulls = merit, branches, has_nulls


@inlined_part
def _count_lane(g: Grower) -> int:
    return g.lanes - 1 if g.lanes > 2 else 0


@part
def _place_nulls(
    g: Grower, bench: Bench, best: Choice, feature: int, sums: int, codes: int, has_nulls: bool
) -> None:
    """Boosting tries the NULLs after all other codes, and then before them."""
    least = least_side(g)
    uint16s(bench.order)[-1] = words(g.sizes)[feature]
    for before in range(1 + has_nulls):
        order, count = bench.order - 2 * before, codes + has_nulls
        gain, place, weight, total = plain_cut(g, sums, order, count, g.totals, least, best.merit)
        if place >= before:
            _choose(best, feature, bench.order, codes, (gain, place - before, weight, total))
            best.has_nulls, best.null_branch = has_nulls, 1 - before if has_nulls else ALL


@part
def _any_cut(
    g: Grower, bench: Bench, address: int, codes: int, least: float, bar: float, only: int
) -> Cut:
    """As `plain_cut`, by any criterion. If `only` is not -1, no other place is tried."""
    known, left, right = doubles(bench.known), doubles(bench.left), doubles(bench.right)
    lanes, rows, whole = g.lanes, _count_lane(g), cost(g, bench.known)
    lightest, position, weight = NEGLIGIBLE * doubles(g.totals)[0], -1, 0.0
    for lane in range(lanes):
        left[lane] = 0.0
    for i in range(codes - 1 if only < 0 else only + 1):
        sums = doubles(address + 8 * lanes * as_word(uint16s(bench.order)[i]))
        left_squares = right_squares = 0.0
        for lane in range(lanes):
            left[lane] += sums[lane]
            right[lane] = known[lane] - left[lane]
            if 0 < lane <= g.outputs:
                left_squares += left[lane] * left[lane]
                right_squares += right[lane] * right[lane]
        if i < only or min(left[rows], right[rows]) < least or min(left[0], right[0]) < lightest:
            continue
        if g.criterion == SQUARES:
            gain = whole + g.scale * (left_squares / left[0] + right_squares / right[0])
        elif g.criterion == ABSOLUTE:
            gain = doubles(bench.keys)[i]
        else:
            gain = whole - cost(g, bench.left) - cost(g, bench.right)
        if gain > above(g, bar):
            bar, position, weight = gain, i, left[0]
    return bar, position, weight, 0.0


@part
def _branch_for_each(
    g: Grower, bench: Bench, address: int, codes: int, least: float, bar: float
) -> tuple[Cut, float]:
    """Also gives the sum of w·log₂ w over the branches."""
    gain, spread, fewest = cost(g, bench.known), 0.0, math.inf
    for i in range(codes):
        sums = address + 8 * g.lanes * as_word(uint16s(bench.order)[i])
        gain, spread = gain - cost(g, sums), spread + times_log(doubles(sums)[0])
        fewest = min(fewest, doubles(sums)[_count_lane(g)])
    if g.criterion == ABSOLUTE:
        gain = doubles(bench.keys)[0]
    return (gain, 0 if gain > above(g, bar) and fewest >= least else -1, 0.0, 0.0), spread


@part
def _random_place(g: Grower, bench: Bench, feature: int, codes: int) -> int:
    """A number is cut at a uniform point between its ends in the node."""
    chance, order = uniform(g.node_seed, feature, 0), uint16s(bench.order)
    if words(g.categories)[feature]:
        return int(chance * (codes - 1))
    edges, place = doubles(g.edges + 16 * words(g.slots)[feature]), 0
    low, high = edges[2 * as_word(order[0])], edges[2 * as_word(order[codes - 1]) + 1]
    while place < codes - 2 and edges[2 * as_word(order[place + 1])] <= low + chance * (high - low):
        place += 1
    return place
