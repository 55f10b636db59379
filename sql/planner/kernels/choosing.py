"""Choosing the kernels for a SELECT's clauses: latest rows, groups, windows and limits."""

from collections.abc import Set
from contextlib import suppress
from typing import Any, NamedTuple

from ....engine.column_functions import Gathering
from ....engine.in_order import PerRow
from ....engine.reductions import Reduction
from ....engine.series_functions import SeriesFunction
from ...native.planned import LEND
from ..context import Miss
from ..function_kinds import Kind
from ..syntax import (
    Node,
    built_in_name,
    our_function,
)
from .cells import plan_cells
from .clauses import Clauses
from .groups import plan_groups
from .latest import plan_latest
from .relation import Relation, Rows
from .sorting import plan_leading
from .trees import columns_in, unportable
from .windows import plan_windows


class Select(NamedTuple):
    rows: Rows
    # What is left to do with the rows.
    clauses: Clauses

    @property
    def is_plain(self) -> bool:
        """Whether that is only to filter them and work out expressions."""
        clauses, syntax = self.clauses, self.rows.context.syntax
        if clauses.is_grouped or clauses.rest["modifiers"] or clauses.rest["qualify"]:
            return False
        return not any(unportable(each, syntax) for each in clauses.items + self.rows.filters)

    def tree(self) -> Node:
        named = zip(self.clauses.names, self.clauses.items, strict=True)
        return (
            self.rows.select([item | {"alias": name} for name, item in named]) | self.clauses.rest
        )


def plan_clauses(rows: Rows, clauses: Clauses, ones: Set[str] = frozenset()) -> Select:
    """Their names are resolved. Of `ones`, see `plan_select`."""
    select = _with_kernels(rows, clauses, ones)
    if gathering := _calls(select.clauses, Gathering):  # DuckDB has to see their columns' own names
        raise Miss(f"there is no kernel for this {gathering[0]['function_name']}")
    return select


def _calls(clauses: Clauses, kind: Any) -> list[Node]:
    calls = [node for node in clauses.nodes() if "function_name" in node]
    return [call for call in calls if isinstance(our_function(call), kind)]


def _with_kernels(rows: Rows, clauses: Clauses, ones: Set[str]) -> Select:
    context = rows.context
    if not isinstance(rows, Relation):
        return Select(rows, clauses)
    for load in rows.loads if rows.flow.is_row_wise else ():
        load.filters += [
            f
            for f in rows.filters
            if load.holds(columns_in(f)) and not unportable(f, context.syntax)
        ]
    calls = [node for node in clauses.nodes() if "function_name" in node]
    macros = [call for call in calls if Kind.UNKNOWN in context.syntax.kind(call)]
    if macros := [
        node for node in macros if not (clauses.is_grouped and built_in_name(node) == LEND)
    ]:
        context.missed("groups and windows", f"the macro {macros[0]['function_name']} may hide one")
        return Select(rows, clauses)
    relation, clauses = plan_latest(rows, clauses, ones)
    if clauses.is_grouped:
        relation, clauses = _grouped(relation, clauses)
    if not clauses.is_grouped:
        if _calls(clauses, PerRow):
            from .whole_columns import plan_whole_windows  # which most windows do not need

            relation, clauses = plan_whole_windows(relation, clauses)
        relation, clauses = plan_windows(relation, clauses)
        if not any(node["class"] == "WINDOW" for node in clauses.nodes()):
            relation.filters += clauses.take("qualify")
        relation = plan_leading(relation, clauses) if relation.is_large else relation
    return Select(relation, clauses)


def _grouped(relation: Relation, clauses: Clauses) -> tuple[Relation, Clauses]:
    has_series = bool(_calls(clauses, SeriesFunction | Gathering))
    if not (clauses.groups or has_series or relation.is_large or _calls(clauses, Reduction)):
        return relation, clauses
    if relation.is_unsorted_frame and relation.is_large:
        from .frame_bars import sorted_for_bars  # which stored tables do not need

        with suppress(Miss):
            if in_order := sorted_for_bars(relation, clauses):
                return in_order, plan_groups(in_order, clauses, has_series)
    part, attempt = "groups", relation.copy()
    if relation.is_large and not relation.is_sorted_frame:
        with suppress(Miss):
            part, relation, clauses = "groups of those", attempt, plan_cells(attempt, clauses)
    attempt = relation.copy()
    try:
        return attempt, plan_groups(attempt, clauses, has_series)
    except Miss as miss:
        relation.context.missed(part, miss)
        return relation, clauses
