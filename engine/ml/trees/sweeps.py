"""The gain of every cut of a presorted node, with a feature in each lane of a register."""

from typing import Any

from llvmlite import ir
from numba import types

from ...jit import inlined_part, part
from ...lanes import LANES, splat, store
from ...memory import doubles, intrinsic, uint16s
from ...registers import broadcast, packed, pointer, shuffled
from .criteria import TIED, above, least_side
from .machine import as_word
from .records import Grower, Node


@part
def best_cut(g: Grower, node: Node) -> tuple[int, int, float]:
    """The feature or else -1, the place of the last key that goes left, and the gain."""
    count, whole, tops = node.count, doubles(g.totals)[0], splat(0.0)
    # Sums in another order may differ by this much.
    least = max(least_side(g), 1e-15 * count * whole)
    if not g.is_weighted and whole == count:
        _prepare_evenly(g, node, least)
        for first in range(0, g.width, LANES):
            tops = _higher(tops, _sweep_evenly(g, node, first))
    else:
        _prepare(g, node)
        about = splat(whole), splat(doubles(g.totals)[1]), splat(g.scale / whole), splat(least)
        for first in range(0, g.width, LANES):
            tops = _higher(tops, _sweep(g, node, first, about))
    highest = _highest_lane(tops)
    if not highest > above(g, g.least_gain):
        return -1, 0, 0.0
    enough, feature, place = (highest - g.tolerance) / TIED, 0, 0
    while doubles(g.best_gains)[feature] < enough:
        feature += 1
    gains = doubles(g.gains + 8 * ((feature & -LANES) * count + feature % LANES))
    while gains[LANES * place] < enough:
        place += 1
    return feature, place, gains[LANES * place]


@inlined_part
def _prepare(g: Grower, node: Node) -> None:
    """Each row's weight, and its weighted target."""
    numbered, pairs, centre = doubles(g.numbered), doubles(g.numbered_pairs), g.centre
    for i in range(node.count):
        k = 2 * as_word(uint16s(node.keys)[2 * i])
        pairs[k], pairs[k + 1] = numbered[k], numbered[k] * (numbered[k + 1] - centre)


@inlined_part
def _sweep(g: Grower, node: Node, first: int, about: Any) -> Any:
    """Write the gains of four features side by side, and the highest of each. Gives those."""
    weight, total, scale, least = about
    (a, b, c, d), has_ties = _runs(g, node, first), g.has_ties
    pairs, out = g.numbered_pairs, g.gains + 8 * first * node.count
    left = part_of_total = highest = splat(0.0)
    for i in range(node.count - 1):
        keys = a + 4 * i, b + 4 * i, c + 4 * i, d + 4 * i
        weights, amounts = _pairs_of(pairs, keys, left)
        left, part_of_total = left + weights, part_of_total + amounts
        right, gap = weight - left, part_of_total * weight - total * left
        gains = _gains_if_allowed(scale * gap * gap, left, right, least)
        if has_ties:
            gains = _where_codes_change(gains, keys)
        store(out + 8 * LANES * i, gains)
        highest = _higher(highest, gains)
    store(g.best_gains + 8 * first, highest)
    return highest


@inlined_part
def _prepare_evenly(g: Grower, node: Node, least: float) -> None:
    """Each row's gap from the mean, and for each place, what turns a squared sum into a gain."""
    count, numbered, gaps = node.count, doubles(g.numbered), doubles(g.numbered_pairs)
    factors, scale = doubles(g.numbered_pairs + 8 * g.most_sorted_rows), g.scale * count
    centre, mean = g.centre, doubles(g.totals)[1] / count
    for i in range(count):
        k = as_word(uint16s(node.keys)[2 * i])
        left, right = i + 1.0, count - i - 1.0
        gaps[k] = numbered[2 * k + 1] - centre - mean
        factors[i] = scale / (left * right) if min(left, right) >= least else 0.0


@inlined_part
def _sweep_evenly(g: Grower, node: Node, first: int) -> Any:
    """As `_sweep`, if every row weighs 1. All features then share the weights of the sides."""
    (a, b, c, d), has_ties = _runs(g, node, first), g.has_ties
    gaps, out = g.numbered_pairs, g.gains + 8 * first * node.count
    factors = doubles(gaps + 8 * g.most_sorted_rows)
    sums = highest = splat(0.0)
    for i in range(node.count - 1):
        keys = a + 4 * i, b + 4 * i, c + 4 * i, d + 4 * i
        sums = sums + _numbers_of(gaps, keys, sums)
        gains = sums * sums * splat(factors[i])
        if has_ties:
            gains = _where_codes_change(gains, keys)
        store(out + 8 * LANES * i, gains)
        highest = _higher(highest, gains)
    store(g.best_gains + 8 * first, highest)
    return highest


@inlined_part
def _runs(g: Grower, node: Node, first: int) -> tuple[int, int, int, int]:
    """The keys of four features. The last feature fills any spare lanes."""
    keys, run, rest = node.keys + 4 * node.count * first, 4 * node.count, g.width - 1 - first
    return keys, keys + run * min(1, rest), keys + run * min(2, rest), keys + run * min(3, rest)


def _of_row(builder: Any, table: Any, keys: Any, lane: int, kind: Any) -> Any:
    """For intrinsics: the entry of the row that the key at one of some addresses names."""
    key = pointer(builder, builder.extract_value(keys, lane), ir.IntType(16))
    number = builder.zext(builder.load(key, align=2), table.type)
    return builder.load(pointer(builder, table, kind, number), align=8)


@intrinsic
def _numbers_of(_: Any, numbers: Any, keys: Any, lanes: Any) -> Any:
    """Those of the keys at four addresses, as the type of `lanes`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.DoubleType()
        return packed(builder, *(_of_row(builder, args[0], args[1], k, kind) for k in range(LANES)))

    return lanes(types.intp, types.UniTuple(types.intp, LANES), lanes), build


@intrinsic
def _pairs_of(_: Any, pairs: Any, keys: Any, lanes: Any) -> Any:
    """The same for pairs: their firsts, and their seconds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 2)
        rows = [_of_row(builder, args[0], args[1], k, kind) for k in range(LANES)]
        even, odd = (shuffled(builder, rows[k], rows[k + 2], [0, 1, 2, 3]) for k in range(2))
        found = [shuffled(builder, even, odd, places) for places in ([0, 4, 2, 6], [1, 5, 3, 7])]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(lanes, 2)(types.intp, types.UniTuple(types.intp, LANES), lanes), build


@intrinsic
def _gains_if_allowed(_: Any, squares: Any, left: Any, right: Any, least: Any) -> Any:
    """`squares` over both sides' weights, or 0 where one is below `least`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        squares, left, right, least = args
        lighter = builder.select(builder.fcmp_ordered("<", left, right), left, right)
        gains = builder.fdiv(squares, builder.fmul(left, right))
        return builder.select(builder.fcmp_ordered(">=", lighter, least), gains, gains.type(None))

    return squares(squares, left, right, least), build


@intrinsic
def _where_codes_change(_: Any, gains: Any, keys: Any) -> Any:
    """0 where the key at an address has the code of the next."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = ir.IntType(64)
        places = (pointer(builder, builder.extract_value(args[1], k), word) for k in range(LANES))
        both = packed(builder, *(builder.load(place, align=4) for place in places))
        changes = builder.xor(both, builder.shl(both, broadcast(builder, word(32), LANES)))
        changes = builder.lshr(changes, broadcast(builder, word(48), LANES))
        is_tie = builder.icmp_unsigned("==", changes, changes.type(None))
        return builder.select(is_tie, args[0].type(None), args[0])

    return gains(gains, types.UniTuple(types.intp, LANES)), build


@intrinsic
def _higher(_: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), build


@intrinsic
def _highest_lane(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        found = args[0]
        for places in ([2, 3, 0, 1], [1, 0, 3, 2]):
            other = shuffled(builder, found, found, places)
            found = builder.select(builder.fcmp_ordered(">", found, other), found, other)
        return builder.extract_element(found, ir.IntType(32)(0))

    return types.float64(lanes), build
