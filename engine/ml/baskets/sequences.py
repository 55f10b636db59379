"""Sequential patterns, by PrefixSpan.

A pattern is steps in order, and a step is items that share a time. Its symbols are twice an item,
plus 1 if the item starts a step. The search keeps, for a pattern, every row at which it can end.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ...arrays import offsets_of
from ...chance import uniform
from ...column_functions import column_function
from ...jit import inlined_part, kernel, part
from ...labels import Labels
from ...options import Share
from ...results import Like
from . import findings
from .findings import COUNT, LENGTH, MOST_ROWS, Budget, Length, MostRows

_PROBES, _PROBED_LENGTH = 5, 30
# The paths of a probe, each of which can hold about a cell for each row.
_MOST_PATHS, _PROBED_CELLS = 128, 2**25
# By what factor an estimate may be out: that of a single path, and the median of those of many.
_WIDE_DOUBT, _DOUBT = 20, 1.5


@column_function(
    [{"pattern": [[Like("item")]], "count": int, "support": float}], "there are no sequences"
)
def sequential_patterns(
    sequence: Labels,
    time: Labels,
    item: Labels,
    *,
    min_support: Share = 0.1,
    max_length: Length = None,
    max_rows: MostRows = MOST_ROWS,
) -> pl.DataFrame | None:
    """The patterns that at least `min_support` of the sequences follow, commonest first.

    A pattern is a list of steps, and a step is a list of items. A sequence follows it if it has
    each step's items at one time, and each step later than the last, whatever comes between.
    `max_length` limits the items of a pattern. A row with a NULL time or item adds nothing, but
    its sequence counts.

    Example:
        SELECT unnest(
            sequential_patterns(date_trunc('week', date), date, sym, max_length := 2),
            recursive := true
        ) FROM daily WHERE close > 1.01 * open
    """
    if not (total := len(sequence.values)):
        return None
    least = findings.least_count(min_support, total)
    rows = pl.DataFrame({"sequence": sequence.codes, "time": time.codes, "item": item.codes})
    rows = rows.filter(pl.min_horizontal(pl.all()) >= 0)
    holders = rows.select("sequence", "item").unique()["item"].to_numpy()
    counts = np.bincount(holders, minlength=len(item.values))
    frequent = np.flatnonzero(counts >= least)
    rows = rows.filter((counts >= least)[rows["item"].to_numpy()]).unique().sort(pl.all())
    sequences, times, items = (column.to_numpy() for column in rows)
    items = frequent.searchsorted(items)
    ends = _run_ends(np.diff(sequences) != 0, len(items))
    step_ends = _run_ends((np.diff(sequences) != 0) | (np.diff(times) != 0), len(items))
    by_item = np.argsort(items, kind="stable"), offsets_of(np.bincount(items))
    grow = partial(_grow, items, step_ends, ends, *by_item, least)
    roots = 2 * np.arange(len(frequent)) + 1, counts[frequent]
    budget, longest = Budget("sequential_patterns", "patterns", max_rows), max_length or len(items)
    _refuse_explosion(grow, roots, len(items), longest, budget)
    tree = findings.grown(partial(grow, longest, 0, 0, np.empty(0)), *roots, budget)
    levels = [findings.in_order(*level) for level in findings.levels(tree)]
    symbols = findings.joined([patterns for patterns, _ in levels])
    steps = findings.lists_of(
        item.values[frequent].gather(symbols >> 1),
        np.diff(np.flatnonzero(symbols & 1), append=len(symbols)),
    )
    lengths = findings.joined([(patterns & 1).sum(axis=1) for patterns, _ in levels])
    found = findings.joined([found for _, found in levels])
    return findings.commonest_first("pattern", findings.lists_of(steps, lengths), found, total)


def _run_ends(is_last: np.ndarray, rows: int) -> np.ndarray:
    """For each row, the first that is past its run."""
    ends = np.append(np.flatnonzero(is_last) + 1, rows)
    return np.repeat(ends, np.diff(ends, prepend=0))


def _refuse_explosion(
    grow: Any, roots: tuple[np.ndarray, np.ndarray], rows: int, longest: int, budget: Budget
) -> None:
    """Knuth's estimate: a few random patterns of each length stand for all of that length.

    Each pattern can cost a pass over the rows, so counting up to the limit could take hours. Single
    paths are quick, but miss an explosion that lies in a few branches.
    """
    kinds, longest = len(roots[0]), min(longest, _PROBED_LENGTH)
    if not kinds or (2 * kinds) ** longest <= budget.max_rows:
        return

    def estimate(paths: int, seed: int) -> tuple[float, float, int]:
        widths = np.append(float(kinds), np.zeros(longest - 1))
        room = budget._replace(max_rows=2 * kinds * longest * (paths + 1))
        findings.grown(partial(grow, longest, paths, seed, widths), *roots, room)
        symbols = float(widths @ np.arange(1, longest + 1))
        return widths.sum(), symbols, int(np.count_nonzero(widths))

    def check(paths: int, doubt: float) -> None:
        patterns, symbols, length = sorted(estimate(paths, i) for i in range(_PROBES))[_PROBES // 2]
        if patterns > doubt * max(budget.max_rows, MOST_ROWS):
            how = "roughly" if length < _PROBED_LENGTH else "upwards of"
            raise budget.refusal(patterns, symbols, how)

    check(1, _WIDE_DOUBT)
    many = min(_PROBED_CELLS // (rows + 8 * kinds * longest), _MOST_PATHS)
    if many > 1 and estimate(many, 0)[0] * _WIDE_DOUBT > MOST_ROWS:
        check(many, _DOUBT)


@kernel
def _grow(
    items: np.ndarray,
    step_ends: np.ndarray,
    ends: np.ndarray,
    rows_by_item: np.ndarray,
    item_offsets: np.ndarray,
    least: int,
    longest: int,
    paths: int,
    seed: int,
    widths: np.ndarray,
    tree: np.ndarray,
    tally: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Rows are in order of sequence, time and item.

    With `paths`, it is a probe, which extends about so many patterns of each length, and adds
    their estimated numbers to `widths`.
    """
    kinds = len(item_offsets) - 1
    # For each symbol: its sequences and its rows so far, and where its last sequence ends.
    counts, sizes = np.zeros(2 * kinds, np.int64), np.zeros(2 * kinds, np.int64)
    last_ends, seen = np.zeros(2 * kinds, np.int64), np.empty(2 * kinds, np.int64)
    # Where in `delivered` a symbol's next row goes, or 0.
    places = np.zeros(2 * kinds, np.int64)
    while longest > 1:
        root = findings.next_root(tally)
        if root >= (1 if paths else kinds):
            return
        # A pattern, its rows, how many patterns it stands for, and a guess of their offspring.
        waiting = []
        for i in range(root, kinds if paths else root + 1):
            own = rows_by_item[item_offsets[i] : item_offsets[i + 1]]
            waiting.append((i, own, 1.0, float(tree[i, COUNT] - least + 1) ** 2))
        stack = waiting[:0] if paths else waiting
        while stack or waiting:
            if not stack:
                _draw(waiting, stack, paths, uniform(seed, 0, tree[waiting[0][0], LENGTH]))
            if findings.is_over(tally, stop):
                return
            pattern, rows, stands_for, _ = stack.pop()
            met, length = 0, tree[pattern, LENGTH] + 1
            for i in range(len(rows)):
                step_end, end, reach = _reach(rows, i, step_ends, ends)
                for row in range(np.uint64(rows[i] + 1), np.uint64(reach)):
                    symbol = np.uint64(2 * items[row] + (row >= np.uint64(step_end)))
                    if not sizes[symbol]:
                        seen[met] = symbol
                        met += 1
                    sizes[symbol] += 1
                    counts[symbol] += last_ends[symbol] != end
                    last_ends[symbol] = end
            children = 0
            for i in range(met):
                symbol = seen[i]
                last_ends[symbol] = 0
                if counts[symbol] >= least:
                    seen[children] = symbol
                    children += 1
                else:
                    counts[symbol] = sizes[symbol] = 0
            first = findings.reserve(tree, tally, children, length)
            if first < 0:
                return
            if paths:
                widths[length - 1] += stands_for * children
            size = 1
            for i in range(children):
                findings.record(tree, first + i, pattern, seen[i], int(counts[seen[i]]))
                if length < longest:
                    places[seen[i]] = size
                    size += sizes[seen[i]]
            delivered = np.empty(size, np.int64)
            for i in range(len(rows) if size > 1 else 0):
                step_end, end, reach = _reach(rows, i, step_ends, ends)
                for row in range(np.uint64(rows[i] + 1), np.uint64(reach)):
                    symbol = np.uint64(2 * items[row] + (row >= np.uint64(step_end)))
                    delivered[np.uint64(places[symbol])] = row
                    places[symbol] += places[symbol] > 0
            for i in range(children):
                symbol = seen[i]
                if places[symbol]:
                    own = delivered[places[symbol] - sizes[symbol] : places[symbol]]
                    promise = stands_for * children * float(counts[symbol] - least + 1) ** 2
                    waiting.append((first + i, own, stands_for, promise))
                counts[symbol] = sizes[symbol] = places[symbol] = 0


@part
def _draw(waiting: list[Any], drawn: list[Any], paths: int, place: float) -> None:
    """Move at least one and about `paths`, each with a chance in proportion to its promise."""
    total = 0.0
    for each in waiting:
        total += each[3]
    while waiting:
        pattern, rows, stands_for, promise = waiting.pop()
        chance = min(paths * promise / total, 1.0)
        place += chance
        if place >= 1 or len(waiting) + len(drawn) == 0:
            place -= 1
            drawn.append((pattern, rows, stands_for / chance, promise))


@inlined_part
def _reach(
    rows: np.ndarray, i: int, step_ends: np.ndarray, ends: np.ndarray
) -> tuple[int, int, int]:
    """Where a row's step ends, where its sequence does, and where the rows that extend it do.

    Any row can lead to more items of its step. Later steps need only a sequence's first.
    """
    step_end, end = int(step_ends[rows[i]]), int(ends[rows[i]])
    return step_end, end, end if i == 0 or ends[rows[i - 1]] != end else step_end
