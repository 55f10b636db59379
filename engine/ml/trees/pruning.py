"""Cutting a grown tree back. Each function takes one tree, whose children follow their parents."""

import math

import numpy as np

from ...jit import kernel, part
from .criteria import TIED
from .records import ALL, note_at, split_at
from .stored import Trees
from .walking import ONE_LEAF

# Alphas that differ by less than this factor are not told apart, nor those below this share
# of the root's impurity. So even a large tree has few to try.
_ALPHA_STEP, _LEAST_ALPHA = 1.1, 1e-8


def error_rates(tree: Trees) -> np.ndarray:
    """The share of each node's weight that is not of its likeliest class."""
    values = tree.values
    return np.minimum(values, 1 - values)[:, 0] if values.shape[1] == 1 else 1 - values.max(axis=1)


def pruned_pessimistically(tree: Trees, z: float) -> Trees:
    rate, rows = np.maximum(error_rates(tree), 0), tree.records("notes")["rows"]
    spread = z * np.sqrt(rate * (1 - rate) / rows + z**2 / (4 * rows**2))
    bounds = (rate + z**2 / (2 * rows) + spread) / (1 + z**2 / rows)
    owners = np.empty(len(rate), np.int64)
    _collapse_by_bounds(tree.splits.ctypes.data, tree.notes.ctypes.data, bounds, owners)
    return _cut(tree, owners)


def pruned_by_cost(tree: Trees, alpha: float) -> Trees:
    """The smallest of the subtrees with the least impurity plus `alpha` for each leaf."""
    return _cut(tree, _owners(tree, alpha)[0])


def _owners(tree: Trees, alpha: float) -> tuple[np.ndarray, float]:
    """The node that stands for each after pruning, and the alpha of the next weakest link."""
    owners = np.empty(len(tree.splits), np.int64)
    return owners, _collapse_by_cost(tree.splits.ctypes.data, tree.notes.ctypes.data, alpha, owners)


def validated_alpha(
    tree: Trees,
    others: Trees,
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    has_classes: bool,
    power: int,
) -> float:
    """The largest alpha with the least error. Of k `others`, tree t never saw rows t, t + k, …"""
    links, least = [0.0], _LEAST_ALPHA * tree.records("notes")["impurity"][0]
    while (link := _owners(tree, links[-1])[1]) < math.inf:
        links.append(max(link, _ALPHA_STEP * links[-1], least, math.ulp(0)))
    alphas = np.append(np.sqrt(links[:-1]) * np.sqrt(links[1:]), links[-1])
    losses = np.zeros(len(alphas))
    for fold in range(min(others.size, len(target))):
        other, held = others.between(fold, fold + 1), slice(fold, None, others.size)
        numbered = other._replace(values=np.arange(len(other.values), dtype=float)[:, None])
        ends = numbered.predictor(ONE_LEAF)(features[held])[:, 0].astype(np.intp)
        guesses = likeliest_classes(other.values) if has_classes else other.values[:, 0]
        for i, alpha in enumerate(alphas.tolist()):
            errors = guesses[_owners(other, alpha)[0][ends]] - target[held]
            losses[i] += (
                weights[held] * (errors != 0 if has_classes else abs(errors) ** power)
            ).sum()
    return float(alphas[losses <= losses.min() * TIED][-1])


def likeliest_classes(values: np.ndarray) -> np.ndarray:
    return (values[:, 0] > 0.5).astype(np.intp) if values.shape[1] == 1 else values.argmax(axis=1)


def _cut(tree: Trees, owners: np.ndarray) -> Trees:
    is_kept = owners == np.arange(len(owners))
    starts = tree.starts.copy()
    starts[1, 0] = is_kept.sum()
    cut = Trees(
        tree.splits[is_kept], tree.notes[is_kept], tree.routes, starts, tree.values[is_kept]
    )
    splits, notes = cut.records("splits"), cut.records("notes")
    is_cut = ~is_kept[splits["child"]]
    splits["child"] = np.cumsum(is_kept)[owners[splits["child"]]] - 1
    splits["threshold"][is_cut], notes["null_branch"][is_cut] = math.inf, ALL
    for name in ("branches", "first_route", "routes", "gain"):
        notes[name][is_cut] = 0
    return cut


@kernel
def _collapse_by_cost(splits: int, notes: int, alpha: float, owners: np.ndarray) -> float:
    size, weight = len(owners), note_at(notes, 0).weight
    # Those of the subtree that is left below each node.
    risks, leaves, links = np.empty(size), np.empty(size), np.empty(size)
    for node in range(size - 1, -1, -1):
        note, first = note_at(notes, node), split_at(splits, node).child
        own, risk, count, weakest = note.impurity * note.weight / weight, 0.0, 0.0, math.inf
        for child in range(first, first + note.branches):
            risk, count, weakest = (
                risk + risks[child],
                count + leaves[child],
                min(weakest, links[child]),
            )
        link = (own - risk) / (count - 1) if count else 0.0
        owners[node] = link <= alpha * TIED
        risks[node], leaves[node] = (own, 1.0) if owners[node] else (risk, count)
        links[node] = math.inf if owners[node] else min(link, weakest)
    _find_owners(splits, notes, owners)
    return links[0]


@kernel
def _collapse_by_bounds(splits: int, notes: int, bounds: np.ndarray, owners: np.ndarray) -> None:
    for node in range(len(owners) - 1, -1, -1):
        note, first = note_at(notes, node), split_at(splits, node).child
        total, has_only_leaves = 0.0, True
        for child in range(first, first + note.branches):
            total += note_at(notes, child).weight * bounds[child]
            has_only_leaves &= owners[child] != 0
        owners[node] = not note.branches or (has_only_leaves and bounds[node] * note.weight < total)
    _find_owners(splits, notes, owners)


@part
def _find_owners(splits: int, notes: int, owners: np.ndarray) -> None:
    """From whether each node is now a leaf to the highest such node above it, or itself."""
    above = np.full(len(owners), -1)
    for node in range(len(owners)):
        first, leaf = split_at(splits, node).child, above[node]
        leaf = node if leaf < 0 and owners[node] else leaf
        owners[node] = node if leaf < 0 else leaf
        for child in range(first, first + note_at(notes, node).branches):
            above[child] = leaf
