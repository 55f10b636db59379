"""One tree as indented text, and as Graphviz."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .pruning import error_rates, likeliest_classes
from .records import ALL
from .stored import Trees

MOST_NODES = 10_000


class Shown(NamedTuple):
    node: int
    parent: int
    depth: int
    # How the parent leads here, such as "<= 2.45".
    feature: str
    test: str
    about: str


def printable(text: Any) -> str:
    """Without the characters that a terminal would act on."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in str(text))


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
        self._names, self._categories, self._classes = names, categories, classes
        self._guesses = tree.values[:, 0] if classes is None else likeliest_classes(tree.values)
        self._errors = self._notes["impurity"] if classes is None else error_rates(tree)
        self._has_errors = has_errors

    def text(self, max_depth: int | None) -> list[str]:
        lines = [
            f"{'|  ' * x.depth}{x.feature} {x.test}: {x.about}" if x.depth else f"root: {x.about}"
            for x in self._shown(max_depth)
        ]
        hidden = len(self._splits) - len(lines)
        return lines + [f"… and {hidden:,} more nodes"] * (hidden > 0)

    def graphviz(self, max_depth: int | None) -> list[str]:
        lines = ["digraph tree {", "  node [shape=box];"]
        for x in self._shown(max_depth):
            feature = self._names[self._splits[x.node]["feature"]]
            label = [x.about, printable(feature)] if self._notes[x.node]["branches"] else [x.about]
            lines.append(f"  {x.node} [label={_quoted(*label)}];")
            if x.depth:
                lines.append(f"  {x.parent} -> {x.node} [label={_quoted(x.test)}];")
        return [*lines, "}"]

    def _shown(self, max_depth: int | None) -> Iterator[Shown]:
        waiting = [(0, 0, 0, "", "")]
        for _ in range(MOST_NODES):
            if not waiting:
                return
            node, _, depth, *_ = reached = waiting.pop()
            yield Shown(*reached, self._about(node))
            if self._notes[node]["branches"] and depth != max_depth:
                _, feature, child = self._splits[node].item()
                name, tests = printable(self._names[feature]), list(enumerate(self._tests(node)))
                waiting += [(child + k, node, depth + 1, name, test) for k, test in tests[::-1]]

    def _about(self, node: int) -> str:
        guess, error = self._guesses[node], self._errors[node]
        rows = f"n = {self._notes[node]['rows']:.2f}".rstrip("0").rstrip(".")
        if self._classes is not None:
            name = printable(self._classes[min(int(guess), len(self._classes) - 1)])
            return f"{name} ({rows}, error = {max(error, 0):.1%})"
        return f"{guess:.6g} ({rows}" + (f", error = {error:.4g})" if self._has_errors else ")")

    def _tests(self, node: int) -> list[str]:
        threshold, feature, _ = self._splits[node].item()
        branches, null_branch, first, routes, *_ = self._notes[node].item()
        if threshold == math.inf:
            return ["is not NULL", "is NULL"]
        if math.isnan(threshold):
            texts, members = self._categories.get(feature, ()), [[] for _ in range(branches)]
            for value, branch in self._routes[first : first + routes].tolist():
                is_text = 0 <= value < len(texts)
                members[branch].append(printable(texts[int(value)]) if is_text else f"{value:.12g}")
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
