"""A plan that also serves the same text with other keys and times.

Filters that are `spelled_out` leave nothing in a flow but its selection. Planning asks only
`has_one_key` of that, after any of the filters, or else notes its question among the `premises`.
"""

from collections import Counter
from dataclasses import replace

from ....partitions.pieces import Selection
from ...flows.flow import Flow, Step
from ...flows.results import Result
from ..syntax import Node, copied, walk
from .literal_filters import spelled_out


class Template:
    def __init__(self, result: Result, strings: tuple[str, ...]) -> None:
        """`strings` are all those of the statement, in their order."""
        self._result, self._strings = result, strings
        self._filters = [(each[0], copied(each[1])) for each in result.flow.spelled if each]
        later = [*(flow for flow, _ in self._filters[1:]), result.flow]
        self._leave_one_key = [_is_of_one_key(flow.selection) for flow in later]
        literals = _strings_in([condition for _, condition in self._filters])
        self._literals = {strings.index(literal["text"]): literal for literal in literals}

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
    """`tree` is the whole statement, and has no view."""
    flow = result.flow
    if not flow.spelled or None in flow.spelled or any(map(_reads_by_itself, flow.steps)):
        return None
    nodes = list(walk(tree, into_queries=True))
    if any(node.get("type") == "JOIN" or node.get("class") == "SUBQUERY" for node in nodes):
        return None
    # Each has to be written once, in a WHERE, so that it does nothing else.
    texts = [x["text"] for x in _strings_in([each[1] for each in flow.spelled if each])]
    in_where = {x["text"] for x in _strings_in([node.get("where_clause") for node in nodes])}
    written = Counter(strings)
    if len(set(texts)) < len(texts) or any(written[x] != 1 or x not in in_where for x in texts):
        return None
    if sum(node.get("kind") == "STRING" and node["text"] in texts for node in nodes) != len(texts):
        return None
    return Template(result, strings)


def _is_of_one_key(rows: Selection) -> bool:
    return rows.keys is not None and len(rows.keys) < 2


def _reads_by_itself(step: Step) -> bool:
    has_flow = any(isinstance(each, Flow) for each in vars(step).values())
    return has_flow or type(step).for_keys is not Step.for_keys


def _strings_in(conditions: list[Node | None]) -> list[Node]:
    nodes = (node for each in conditions if each for node in walk(each, into_queries=False))
    return [node for node in nodes if node.get("kind") == "STRING"]
