"""Running the grower on many groups: its memory, and how the work is spread over the cores."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ...budget import thread_count
from ...errors import DataError
from ...limits import afford_peak
from ...parallel import parallel_map, stop_flag
from ...progress import progress
from ..training import Training
from .bins import MOST_BINS
from .plans import Batch, Method, Plan
from .stored import Trees
from .team import DISMISSED, TEAM_WORDS, assist
from .workshop import Workshop

T = TypeVar("T")

# Small groups are binned together, as many as stay in the cache.
_BATCH_CODES = 1 << 17
_CODES_FOR_A_TEAM = 30_000
# Codes times trees: what is worth another thread, and what a task of a forest should hold.
_WORTH_A_THREAD, _TASK_WORK = 100_000, 2_000_000


def grow_groups(
    rows: Training, plan: Plan, method: Method, finish: Callable[[int, Trees], T]
) -> list[T]:
    """What `finish` makes of each group's trees."""
    if max(rows.categories.tolist()) > MOST_BINS:
        found = f"feature {rows.categories.argmax() + 1} has {rows.categories.max():,} texts"
        raise DataError(f"{method.name}: {found}, and trees take at most {MOST_BINS:,}")
    results: list[Any] = [None] * rows.size
    stop, codes, held = stop_flag(), rows.features.size, [0]
    threads = thread_count() if codes * method.rounds >= _WORTH_A_THREAD else 0

    def fit(groups: np.ndarray, threads: int = 1) -> None:
        batch = Batch.of(rows, groups, plan, method, max(threads, 1))
        for group, trees in zip(
            groups.tolist(), _grown(batch, threads, stop, counter), strict=True
        ):
            results[group] = finish(group, trees)
            held[0] += trees.bytes
        afford_trees(held[0], method.name)

    with progress(method.name, rows.size * method.rounds) as counter:
        shared = []
        for groups in _batches(rows, threads, rows.is_weighted or method.is_boosted):
            if not threads or threads * rows.counts[groups].sum() > len(rows.features):
                fit(groups, threads)
            else:
                shared.append(groups)
        parallel_map(fit, shared, stop)
    return results


def _batches(rows: Training, threads: int, is_weighted: bool) -> Iterator[np.ndarray]:
    """Groups of about one length, the longest first."""
    if rows.size == 1:
        yield np.zeros(1, np.intp)
        return
    counts, slots, has_nulls = rows.counts, int(rows.categories.sum()), np.zeros(rows.size, bool)
    if is_weighted:
        # NULLs change how weights are summed, and no group may change another's last digits.
        firsts = rows.width * rows.offsets[:-1]
        has_nulls = np.logical_or.reduceat(np.isnan(rows.features).ravel(), firsts)
    most = min(_BATCH_CODES, rows.features.size // (4 * threads)) if threads else _BATCH_CODES
    order = np.argsort(-counts, kind="stable")
    for left in (order[has_nulls[order]], order[~has_nulls[order]]):
        while len(left):
            size = max(1, most // (int(counts[left[0]]) * rows.width + slots))
            yield left[:size]
            left = left[size:]


def afford_trees(size: float, name: str, growing: float = 0) -> None:
    # A model is copied as it is put together, and as it is packed. A grower has room to spare.
    advice = "grow fewer, or limit their depth or leaves"
    afford_peak(3 * size + 2 * growing, f"the trees of {name}", advice)


def _grown(batch: Batch, threads: int, stop: np.ndarray, counter: np.ndarray) -> list[Trees]:
    """Those of each group. With no `threads`, the work is too little to leave this one."""
    method, members = batch.method, max(threads, 1)
    rounds, is_team = method.rounds, method.is_boosted or method.rounds == 1
    if is_team and batch.bins.by_row[0].size < _CODES_FOR_A_TEAM:
        members = 1
    step = rounds if is_team else min(_TASK_WORK // batch.bins.by_row.size, rounds // members)
    firsts = range(0, rounds, max(step, 1))
    tasks, parts, team = iter(firsts), dict[int, list[Trees]](), np.zeros(TEAM_WORDS, np.int64)

    def work(member: int) -> None:
        if is_team and member:
            return assist(team, member)
        try:
            workshop = Workshop(batch, team, members if is_team else 1, stop, counter)
            for first in tasks:
                parts[first] = workshop.run(first, last := min(first + firsts.step, rounds))
                afford_trees(workshop.bytes * rounds / (last - first), method.name, workshop.bytes)
        finally:
            team[DISMISSED] = 1

    parallel_map(work, range(members), stop if threads else None)
    if len(parts) == 1:
        return parts[0]
    return list(map(Trees.joined, zip(*(parts[first] for first in firsts), strict=True)))
