"""A plan that also serves the same text with other keys and times.

Filters that are `spelled_out` leave nothing in a flow but its selection. Planning asks only
`has_one_key` of that, after any of the filters, or else notes its question among the `premises`.
"""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from ....partitions.pieces import Selection
from ...flows.flow import Flow, Step
from ...flows.results import Result
from ..syntax import Node, copied, walk
from .literal_filters import spelled_out


class Template:
    def __init__(self, result: Result, tree: Node, strings: tuple[str, ...]) -> None:
        """`tree` is the whole statement, and has no view. `strings` are all its own, in order."""
        self._result, self._tree, self._strings = result, tree, strings
        self._filters = [each for each in result.flow.spelled if each]
        later = [*(flow for flow, _ in self._filters[1:]), result.flow]
        self._leave_one_key = [_is_of_one_key(flow.selection) for flow in later]

    @cached_property
    def _literals(self) -> dict[int, Node]:
        """Those that can change, by their places. Most plans are never asked."""
        self._filters = [(flow, copied(condition)) for flow, condition in self._filters]
        literals = _strings_in([condition for _, condition in self._filters])
        if not _only_filter([x["text"] for x in literals], self._tree, self._strings):
            return {}
        return {self._strings.index(literal["text"]): literal for literal in literals}

    def result_with(self, strings: tuple[str, ...]) -> Result | None:
        """None if they need another plan."""
        if strings == self._strings:
            return self._result
        pairs = enumerate(zip(strings, self._strings, strict=True))
        if any(new != old and place not in self._literals for place, (new, old) in pairs):
            return None
        for place, literal in self._literals.items():
            literal["text"] = strings[place]
        rows, old = Selection(), self._result.flow
        for (flow, condition), one_key in zip(self._filters, self._leave_one_key, strict=True):
            if (passing := spelled_out(flow, condition, self._result.timezone)) is None:
                return None
            if _is_of_one_key(rows := rows & passing) != one_key:
                return None
        if not all(holds(rows) for holds in old.premises):
            return None
        new = replace(old, selection=rows)
        self._result, self._strings = replace(self._result, flow=new), strings
        return self._result


def template_of(result: Result, tree: Node, strings: tuple[str, ...]) -> Template | None:
    flow = result.flow
    if not flow.spelled or None in flow.spelled or any(map(_reads_by_itself, flow.steps)):
        return None
    return Template(result, tree, strings)


def _only_filter(texts: list[str], tree: Node, strings: tuple[str, ...]) -> bool:
    """Each has to be written once, in a WHERE, so that it does nothing else."""
    nodes = list(walk(tree, into_queries=True))
    if any(node.get("type") == "JOIN" or node.get("class") == "SUBQUERY" for node in nodes):
        return False
    in_where = {x["text"] for x in _strings_in([node.get("where_clause") for node in nodes])}
    written = Counter(strings)
    if len(set(texts)) < len(texts) or any(written[x] != 1 or x not in in_where for x in texts):
        return False
    return sum(x.get("kind") == "STRING" and x["text"] in texts for x in nodes) == len(texts)


def _is_of_one_key(rows: Selection) -> bool:
    return rows.keys is not None and len(rows.keys) < 2


def _reads_by_itself(step: Step) -> bool:
    has_flow = any(isinstance(each, Flow) for each in vars(step).values())
    return has_flow or type(step).for_keys is not Step.for_keys


def _strings_in(conditions: list[Node | None]) -> list[Node]:
    nodes = (node for each in conditions if each for node in walk(each, into_queries=False))
    return [node for node in nodes if node.get("kind") == "STRING"]
