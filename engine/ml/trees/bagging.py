"""Trees that do not depend on each other: on all rows, on samples, or on all but a fold."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np

from ...arrays import start_of
from ...chance import mixed
from ...jit import Callback
from ...limits import afford
from ...memory import atomic_add, floats, int32s, invoke, uint8s, words
from ...parallel import parallel_map
from ...workers import current_workers
from ..training import Training
from .grower import enter_rows, must_end
from .growing import grow_groups
from .machine import accessor, new_record
from .plans import Method, Plan
from .records import grower_at
from .stored import Trees

T = TypeVar("T")

# Values times trees: about half a second of one core.
_WORTH_WORKERS = 10_000_000


class _Bags:
    bootstrap: int
    # Tree t leaves out the runs of rows whose number is t modulo `folds`, unless that is 0.
    folds: int
    run: int
    # For each group, the address of its bits.
    seen: int
    # The number of the first tree, if these are only some of a forest.
    first: int


_bags_at = accessor(_Bags)


def bag(
    name: str,
    rows: Training,
    plan: Plan,
    finish: Callable[[int, Trees, np.ndarray], T],
    trees: int = 1,
    bootstrap: bool = False,
    folds: int = 0,
    run: int = 1,
) -> list[T]:
    """`finish` also gets, for each tree, a bit for each row that is not out of its bag or fold."""
    marks = trees * (len(rows.features) // 8 + rows.size)
    afford(marks, f"{name} of {trees:,} trees", "grow fewer")
    here = partial(_bag, name, plan, {"bootstrap": bootstrap, "folds": folds, "run": run})
    workers = current_workers()
    if workers and trees > 1 and rows.features.size * trees >= _WORTH_WORKERS:
        from .spread import grown_by

        grown = grown_by(workers, name, here, rows, trees)
        return parallel_map(lambda group: finish(group, *grown[group]), range(rows.size))
    return here(rows, range(trees), finish)


def _bag(
    name: str,
    plan: Plan,
    drawing: dict[str, int],
    rows: Training,
    numbers: range,
    finish: Callable[[int, Trees, np.ndarray], T],
) -> list[T]:
    trees = len(numbers)
    offsets = [0, *accumulate(trees * ((count + 7) // 8) for count in rows.counts.tolist())]
    seen = np.zeros(offsets[-1], np.uint8)
    places = np.array(offsets) + start_of(seen)
    settings = new_record(_Bags, **drawing, seen=places, first=numbers.start)

    def finished(group: int, grown: Trees) -> T:
        return finish(group, grown, seen[offsets[group] : offsets[group + 1]].reshape(trees, -1))

    return grow_groups(rows, plan, Method(name, _fit, settings, trees), finished)


@Callback
def _fit(grower: int, settings: int, group: int, first: int, last: int) -> None:
    g, bags = grower_at(grower, 0), _bags_at(settings, 0)
    for place in range(first, last):
        if must_end(g):
            return
        tree = bags.first + place
        count, seen = g.rows, uint8s(words(bags.seen)[group] + place * ((g.rows + 7) // 8))
        entries, shares, draws = int32s(g.entries), floats(g.entries), int32s(g.lefts)
        enter_rows(g, count)
        if bags.folds and g.rows > bags.run:
            count = 0
            for row in range(g.rows):
                entries[2 * count] = row
                count += row // bags.run % bags.folds != tree % bags.folds
            for i in range(count):
                seen[entries[2 * i] >> 3] |= 1 << (entries[2 * i] & 7)
        if bags.bootstrap:
            state, drawn = mixed(mixed(np.uint64(g.seed)) + np.uint64(tree)), 0
            for i in range(count):
                draws[i] = 0
            for i in range(count):
                chance = mixed(state + np.uint64(i)) >> np.uint64(11)
                draws[int(np.int64(chance) * 2.0**-53 * count)] += 1
            for i in range(count):
                entries[2 * drawn], shares[2 * drawn + 1] = entries[2 * i], draws[i]
                drawn += draws[i] > 0
            count = drawn
            for i in range(count):
                seen[entries[2 * i] >> 3] |= 1 << (entries[2 * i] & 7)
        invoke(g.grow, (grower, count, tree))
        atomic_add(g.progress, 1)
