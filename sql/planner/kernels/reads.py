"""A read of keys and times, whose plan also serves the same text with other ones."""

from collections.abc import Sequence
from dataclasses import replace

from ....partitions.pieces import Selection
from ...flows.results import Result
from ..syntax import Node, copied, walk
from .literal_filters import spelled_out


class Read:
    """Its result takes stored columns of one table, and its `filters` are all `spelled_out`.

    So their texts decide which rows it reads, and nothing else of the plan.
    """

    def __init__(self, result: Result, filters: list[Node]) -> None:
        self._result, self._filters = result, copied(filters)
        self._whole = replace(result.flow, selection=Selection())
        nodes = (node for each in self._filters for node in walk(each, into_queries=False))
        self._literals = [node for node in nodes if node.get("kind") == "STRING"]
        # In the order in which they were written.
        self.texts = tuple(literal["text"] for literal in self._literals)

    def result_with(self, texts: Sequence[str]) -> Result | None:
        """None if only DuckDB can tell what one of them means."""
        if texts != self.texts:
            for literal, text in zip(self._literals, texts, strict=True):
                literal["text"] = text
            rows = Selection()
            for each in self._filters:
                if (passing := spelled_out(self._whole, each, self._result.timezone)) is None:
                    return None
                rows &= passing
            self._result = self._result._replace(flow=self._whole.narrowed(rows))
            self.texts = texts
        return self._result
