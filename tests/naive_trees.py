"""A decision tree by brute force, straight from the definitions."""

from itertools import combinations

import numpy as np


def median(y, w):
    order = np.argsort(y)
    below = np.cumsum(w[order]) / w.sum()
    low, high = np.searchsorted(below, [0.5 - 1e-12, 0.5 + 1e-12])
    return (y[order][low] + y[order][high]) / 2


def impurity(name, y, w):
    if name == "squared_error":
        return np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    if name == "absolute_error":
        return np.average(abs(y - median(y, w)), weights=w)
    return mixture(name, np.bincount(y, w))


def mixture(name, weights):
    p = weights[weights > 0] / weights.sum()
    return {"gini": 1 - p @ p, "entropy": -p @ np.log2(p), "misclassification": 1 - p.max()}[name]


def partitions(x, is_text, algorithm):
    """Each way to split the known values, as a list of masks."""
    values = np.unique(x[x == x])
    if len(values) < 2:
        return []
    if algorithm == "id3" or (is_text and algorithm == "c4.5"):
        return [[x == value for value in values]]
    if is_text:
        lefts = [s for k in range(1, len(values)) for s in combinations(values[1:], k)]
        return [[np.isin(x, s), ~np.isin(x, s) & (x == x)] for s in lefts]
    return [[x <= value, x > value] for value in values[:-1]]


def gain(name, masks, y, w):
    """That on the known rows, times their share."""
    costs = [w[m].sum() * impurity(name, y[m], w[m]) for m in [np.any(masks, axis=0), *masks]]
    return (costs[0] - sum(costs[1:])) / w.sum()


def merit(name, algorithm, masks, y, w):
    found = gain(name, masks, y, w)
    if algorithm != "c4.5":
        return found
    weights = [w[m].sum() for m in [*masks, ~np.any(masks, axis=0)]]
    return found / mixture("entropy", np.array(weights))


def best_merit(name, algorithm, X, texts, y, w, shares, min_leaf):
    """Of any split of a node whose rows have those shares, or 0."""
    best = 0
    for j, x in enumerate(X.T):
        ways = [
            masks
            for masks in partitions(x, j in texts, algorithm)
            if min(shares[m].sum() for m in masks) + shares[x != x].sum() / len(masks)
            > min_leaf - 1e-6
        ]
        if ways:
            masks = max(ways, key=lambda masks: round(gain(name, masks, y, w * shares), 12))
            best = max(best, merit(name, algorithm, masks, y, w * shares))
    return best


def branches_of(trees, node, x):
    """The masks of a stored node's branches."""
    split, note = trees.records("splits")[node], trees.records("notes")[node]
    if not note["routes"]:
        return [x <= split["threshold"], x > split["threshold"]]
    routes = trees.records("routes")[note["first_route"] :][: note["routes"]]
    return [np.isin(x, routes["value"][routes["branch"] == k]) for k in range(note["branches"])]


def leaves_reached(trees, row, node=0):
    split = trees.records("splits")[node]
    if split["child"] == node:
        return [node]
    taken = np.ravel(branches_of(trees, node, row[[split["feature"]]]))
    children = split["child"] + np.flatnonzero(taken | ~taken.any())
    return [leaf for child in children for leaf in leaves_reached(trees, row, child)]
