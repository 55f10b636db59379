"""One tree as indented text, and as Graphviz."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ...text import one_line
from .pruning import error_rates, likeliest_classes
from .records import ALL
from .stored import Trees

MOST_NODES = 10_000


# A node, its parent, its depth, and how the parent leads here, such as "width" and "<= 2.45".
_Shown = tuple[int, int, int, str, str]


class Printer:
    """`classes` is None for a tree of numbers, which has errors unless it is boosted."""

    def __init__(
        self,
        tree: Trees,
        names: Sequence[str],
        categories: Mapping[int, Sequence[str]],
        classes: Sequence[Any] | None,
        has_errors: bool,
    ) -> None:
        self._splits, self._notes, self._routes = map(tree.records, ("splits", "notes", "routes"))
        self._names, self._categories = list(map(one_line, names)), categories
        self._classes = None if classes is None else list(map(one_line, classes))
        self._guesses = tree.values[:, 0] if classes is None else likeliest_classes(tree.values)
        self._errors = self._notes["impurity"] if classes is None else error_rates(tree)
        self._has_errors = has_errors

    def text(self, max_depth: int | None) -> list[str]:
        shown = self._shown(max_depth)
        lines = [
            f"{'|  ' * depth}{feature} {test}: {about}" if depth else f"root: {about}"
            for (_, _, depth, feature, test), about in zip(shown, self._about(shown), strict=True)
        ]
        hidden = len(self._splits) - len(lines)
        return lines + [f"… and {hidden:,} more nodes"] * (hidden > 0)

    def graphviz(self, max_depth: int | None) -> list[str]:
        lines, shown = ["digraph tree {", "  node [shape=box];"], self._shown(max_depth)
        for (node, parent, depth, _, test), about in zip(shown, self._about(shown), strict=True):
            feature = self._names[self._splits.item(node)[1]]
            label = [about, feature] if self._notes.item(node)[0] else [about]
            lines.append(f"  {node} [label={_quoted(*label)}];")
            if depth:
                lines.append(f"  {parent} -> {node} [label={_quoted(test)}];")
        return [*lines, "}"]

    def _shown(self, max_depth: int | None) -> list[_Shown]:
        shown: list[_Shown] = []
        waiting, branches = [(0, 0, 0, "", "")], self._notes["branches"].item
        while waiting and len(shown) < MOST_NODES:
            shown.append(reached := waiting.pop())
            node, depth = reached[0], reached[2]
            if branches(node) and depth != max_depth:
                _, feature, child = self._splits.item(node)
                name, tests = self._names[feature], self._tests(node)
                while tests:
                    waiting.append((child + len(tests) - 1, node, depth + 1, name, tests.pop()))
        return shown

    def _about(self, shown: list[_Shown]) -> list[str]:
        nodes, classes = np.array([each[0] for each in shown]), self._classes
        guesses, errors, counts = (
            x[nodes].tolist() for x in (self._guesses, self._errors, self._notes["rows"])
        )

        # Many leaves are alike.
        @cache
        def about(guess: float, error: float, count: float) -> str:
            rows = f"n = {count:.2f}".rstrip("0").rstrip(".")
            if classes is not None:
                name = classes[min(int(guess), len(classes) - 1)]
                return f"{name} ({rows}, error = {max(error, 0):.1%})"
            return f"{guess:.6g} ({rows}" + (f", error = {error:.4g})" if self._has_errors else ")")

        return list(map(about, guesses, errors, counts))

    def _tests(self, node: int) -> list[str]:
        threshold, feature, _ = self._splits.item(node)
        branches, null_branch, first, routes, *_ = self._notes.item(node)
        if threshold == math.inf:
            return ["is not NULL", "is NULL"]
        if math.isnan(threshold):
            texts, members = self._categories.get(feature, ()), [[] for _ in range(branches)]
            for value, branch in self._routes[first : first + routes].tolist():
                is_text = 0 <= value < len(texts)
                members[branch].append(one_line(texts[int(value)]) if is_text else f"{value:.12g}")
            tests = [f"= {x[0]}" if len(x) == 1 else f"in ({', '.join(x)})" for x in members]
        else:
            tests = [f"<= {threshold:.12g}", f"> {threshold:.12g}"]
        if null_branch != ALL and null_branch < len(tests):
            test = tests[null_branch]
            tests[null_branch] = "is NULL" if test == "in ()" else f"{test} or NULL"
        return tests


def _quoted(*lines: str) -> str:
    # Graphviz reads escapes and HTML entities even in a quoted label.
    escaped = (x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines)
    return '"' + "\\n".join(escaped) + '"'
