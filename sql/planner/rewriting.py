"""Finding the queries in a statement, and passing each through the planner.

First our own syntax is spelled out. Then flows take the parts that they can run. Last, what is left
for DuckDB is made to follow the order of arrival.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ...engine.errors import QueryError
from ...engine.limits import fits
from ...engine.workers import current_workers
from . import gaps, lending, nanoseconds, pivots, spelling, views, window_join
from .arrival import Scope, with_ctes
from .context import Context, Engine
from .ordering import Ordering
from .signs import Signs
from .strategy import Strategy
from .syntax import (
    Node,
    Syntax,
    built_in_name,
    children,
    from_image,
    image,
    is_query,
    our_function,
    walk,
)
from .tokens import Tokens

if TYPE_CHECKING:
    from ..flows.results import Result
    from .kernels.templates import Template

_BEFORE_A_QUERY = ("(", "as", "explain", "analyze")
_BYTES_A_CELL = 32
# From so many, a fit may be quicker by passes even if its rows fit.
_MANY_CELLS = 20_000_000


@dataclass
class Plan:
    text: str
    is_rewritten: bool = False
    # For EXPLAIN: what runs as kernels, and what nearly did.
    notes: list[str] = field(default_factory=list)
    uses_kernels: bool = False
    # Whether they may meet a number that is `Unfit`, long after their first rows.
    may_overflow: bool = False
    # What has to be read into memory first. Each is told whether only the plan is wanted.
    loads: list[Callable[[bool], None]] = field(default_factory=list)
    # Set if a flow gives the statement's result as it is, with nothing left for DuckDB.
    result: "Result | None" = None
    # Set if that can be had for other keys and times too.
    template: "Template | None" = None


def plan_statement(tokens: Tokens, syntax: Syntax, engine: Engine, strategy: Strategy) -> Plan:
    settled = pivots.grouped_first(tokens, syntax) if strategy.settles_ties else tokens
    plan = _Statement(settled, syntax, engine, strategy).plan()
    plan.is_rewritten |= settled is not tokens
    return plan


class _Statement:
    def __init__(self, tokens: Tokens, syntax: Syntax, engine: Engine, strategy: Strategy) -> None:
        self._tokens, self._syntax, self._strategy = tokens, syntax, strategy
        self._context = Context(syntax, engine, self._general_text, strategy)
        self._plan, self._allows_kernels = Plan(tokens.text()), strategy.kernels
        self._signs = Signs(tokens, self._context)
        self._words = self._signs.words
        if not self._signs.may_suit_kernels:
            self._strategy = replace(strategy, kernels=False)

    def plan(self) -> Plan:
        """Only queries have a parse tree, so this finds those within any other statement.

        A call of ours outside them all, such as in PIVOT's USING, is rewritten alone.
        """
        tokens, syntax, context = self._tokens, self._syntax, self._context
        parts, copied, i = [], 0, 0
        while i <= self._signs.last_place:
            starts_query = i == 0 or tokens.word(i) in ("select", "with")
            starts_query |= tokens.word(i) == "from" and self._starts_query(i)
            tree, stop, unwrap = None, i + 1, None
            if i in self._signs.ours:
                stop = tokens.end_of_group(i + 2) + 1
                tree, unwrap = syntax.parse(f"SELECT {tokens.text(i, stop)}"), self._call_text
            elif starts_query:
                stop = tokens.end_of_group(i)
                tree = syntax.parse(tokens.text(i, stop))
            elif i in self._signs.views or self._words[i] in (window_join.NAME, gaps.NAME):
                stop, tree, unwrap = *self._lone_source(i), self._source_text
            if tree is None:
                if tokens.word(i) == "with":  # its CTEs may hide tables from what follows
                    context.hidden_tables |= self._defined_names(i)
                i += 1
                continue
            if self._changes(tree, is_whole=stop - i == len(tokens) and not unwrap):
                parts += [tokens.text(copied, i), (unwrap or syntax.text)(tree)]
                copied = stop
            i = stop
        if parts:
            self._plan.text = " ".join([*parts, tokens.text(copied)]).strip()
        self._plan.is_rewritten, self._plan.notes = bool(parts), list(context.notes)
        self._plan.may_overflow |= context.has_long_numbers
        self._plan.may_overflow &= self._plan.uses_kernels
        return self._plan

    def _starts_query(self, i: int) -> bool:
        """Whether a FROM is the first word of a query."""
        follows_target = self._tokens.word(0) == "insert" and "select" not in self._words[:i]
        return follows_target or self._tokens.word(i - 1) in _BEFORE_A_QUERY

    def _lone_source(self, i: int) -> tuple[int, Node | None]:
        """The table of a PIVOT, which has no tree unless it lists its columns."""
        tokens = self._tokens
        stop = tokens.end_of_group(i + 2) + 1 if tokens.word(i + 1) == "(" else i + 1
        if tokens.word(i - 1) != "pivot" or tokens.word(stop) not in ("on", "using"):
            return stop, None
        return stop, self._syntax.parse(f"FROM {tokens.text(i, stop)}")

    def _defined_names(self, first: int) -> set[str]:
        tokens, names = self._tokens, set()
        for i in range(first, len(tokens)):
            if tokens.word(i - 1) in ("with", "recursive", ","):
                after = tokens.end_of_group(i + 2) + 1 if tokens.word(i + 1) == "(" else i + 1
                names |= {self._words[i]} if tokens.word(after) in ("as", "using") else set()
        return names

    def _call_text(self, tree: Node) -> str:
        return self._syntax.expression_text(tree["select_list"][0] | {"alias": ""})

    def _source_text(self, tree: Node) -> str:
        return f"({self._syntax.text(tree)})"

    def _changes(self, tree: Node, is_whole: bool) -> bool:
        before = spelled = image(tree)
        if b"OPERATOR_UNPACK" in before:
            self._name_unpacking_calls(tree)
        if self._signs.may_be_spelled_out:
            self._keeping_names(tree, lambda: self._spell_out(tree, {}))
            spelled = image(tree)
        may_cut = self._strategy.local_days and not self._strategy.is_kept and b"CAST" in spelled
        if may_cut and nanoseconds.may_have_a_target(spelled):
            self._keeping_names(tree, lambda: nanoseconds.cut_in_casts(tree, self._context))
        if self._allows_kernels and self._may_have_a_large_fit(tree):
            self._keeping_names(tree, lambda: self._plan_large_fits(tree))
        if is_whole and self._plan_row_calls(tree):
            return False
        if self._words[0] == "explain":  # which can show only DuckDB's way, beside the notes
            self._plan_row_calls(tree, only_notes=True)
        may_copy = b"JOIN" in spelled or b"SCALAR" in spelled
        if may_copy and self._strategy.settles_ties and not self._strategy.is_kept:
            self._keeping_names(tree, lambda: lending.lend_models(tree, self._context))
        if self._strategy.kernels:
            self._keeping_names(tree, lambda: self._to_kernels(tree, is_whole))
        if not self._plan.result:
            self._settle_order(tree)
        return not self._plan.result and image(tree) != before

    def _may_have_a_large_fit(self, tree: Node) -> bool:
        """A rough bound spares a small fit the planning, except in EXPLAIN."""
        if not (self._signs.views or any(word.startswith("fit_") for word in self._words)):
            return False
        nodes = list(walk(tree, into_queries=True))
        if not any(built_in_name(node).startswith("fit_") for node in nodes):
            return False
        tables = filter(
            None, (self._context.table(x["table_name"]) for x in nodes if "table_name" in x)
        )
        cells = [each.rows * (len(each.schema.columns) + len(nodes)) for each in tables]
        is_large = (most := max(cells, default=0)) > _MANY_CELLS or not fits(_BYTES_A_CELL * most)
        return is_large or self._words[0] == "explain" or current_workers() is not None

    def _plan_large_fits(self, tree: Node) -> None:
        from .kernels.large_fits import plan_large_fits

        self._plan.uses_kernels |= plan_large_fits(tree, {}, self._context)

    def _plan_row_calls(self, tree: Node, only_notes: bool = False) -> bool:
        """Before models are lent, since a flow never copies the one that its rows share."""
        if self._plan.uses_kernels or not self._signs.calls_of_ours("scalar"):
            return False
        from .kernels.row_calls import plan_row_calls

        if (result := plan_row_calls(tree, self._context)) and not only_notes:
            self._plan.result, self._plan.uses_kernels = result, True
        return self._plan.uses_kernels

    def _to_kernels(self, tree: Node, is_whole: bool) -> None:
        # Imported only now, so that a command with a plain query starts sooner.
        from .kernels.planning import Planner
        from .kernels.templates import template_of

        planner = Planner(self._context, self._finished_text)
        has_inner_sum = self._strategy.streams and _has_inner_sum(tree)
        self._plan.result = planner.plan(tree, is_whole)
        self._plan.may_overflow |= has_inner_sum and self._context.has_whole_sums
        if self._plan.result and not self._signs.views:
            self._plan.template = template_of(self._plan.result, tree, self._tokens.shape[1])
        self._plan.uses_kernels |= planner.has_planned
        self._plan.loads += planner.loads

    def _settle_order(self, tree: Node) -> None:
        self._keeping_names(tree, Ordering(tree, self._context, self._strategy).apply)

    def _general_text(self, tree: Node) -> str:
        self._keeping_names(tree, lambda: self._spell_out(tree, {}))
        self._settle_order(tree)
        return self._syntax.text(tree)

    def _finished_text(self, tree: Node) -> str:
        self._to_kernels(tree, is_whole=False)
        self._settle_order(tree)
        return self._syntax.text(tree)

    def _keeping_names(self, tree: Node, change: Callable[[], None]) -> None:
        """DuckDB names a column after its expression, which must stay the one that was written."""
        items = [item for node in _naming(tree) for item in _named_by_text(node)]
        unnamed = [(item, image(item)) for item in items if not item["alias"]]
        change()
        for item, written in [each for each in unnamed if image(each[0]) != each[1]]:
            item["alias"] = self._syntax.expression_text(from_image(written))

    def _name_unpacking_calls(self, tree: Node) -> None:
        """Ours are named as written on any path. DuckDB would list the columns of a pattern."""
        for select in (x for x in walk(tree, into_queries=True) if "select_list" in x):
            for item in (x for x in _named_by_text(select) if not x["alias"]):
                parts = list(walk(item, into_queries=False))
                unpacks = any(part.get("type") == "OPERATOR_UNPACK" for part in parts)
                if unpacks and any(map(our_function, parts)):
                    item["alias"] = self._syntax.expression_text(item)

    def _spell_out(self, node: Node, scope: Scope) -> None:
        context = self._context
        if is_query(node):
            scope = with_ctes(node, scope)
            for entry in node["cte_map"]["map"]:
                self._spell_out(entry["value"], scope[entry["key"].lower()].scope)
        called = (
            node["function"]["function_name"].lower()
            if node.get("type") == "TABLE_FUNCTION"
            else ""
        )
        if called == window_join.NAME:
            join = window_join.spell_out(node, scope, context)
            for part in (*join.sources, *join.aggregates):
                self._spell_out(part, scope)
        elif called == gaps.NAME:
            gaps.spell_out(node, scope, context)
        elif node.get("ref_type") == "ASOF":
            spelling.second_inequality(node, scope, context)
        elif node.get("type") == "PIVOT" and self._strategy.settles_ties:
            pivots.group_first(node, self._syntax)
        elif node.get("at_clause"):
            if self._strategy.is_kept:
                raise QueryError(
                    "a view or a macro cannot read an earlier version, which will not be kept"
                )
            views.at_version(node, context)
        elif node.get("type") == "BASE_TABLE" and not self._strategy.is_kept:
            views.inline(node, scope, context)
        for child in list(children(node)):
            if child is not node.get("cte_map"):
                self._spell_out(child, scope)
        if "class" in node:
            spelling.spell_out(node, context)


def _has_inner_sum(tree: Node) -> bool:
    """One that is a column as it is would outgrow the type of a stream's frames on any path."""
    shown = set(map(id, tree.get("select_list", ())))
    nodes = walk(tree, into_queries=True)
    return any(built_in_name(node) == "sum" and id(node) not in shown for node in nodes)


def _naming(tree: Node) -> list[Node]:
    """Its SELECTs and PIVOTs. Counting their words is far quicker than a walk."""
    words = image(tree)
    if "select_list" in tree and words.count(b"select_list") == 1 and b"pivots" not in words:
        return [tree]
    return [x for x in walk(tree, into_queries=True) if "select_list" in x or "pivots" in x]


def _named_by_text(node: Node) -> list[Node]:
    """The expressions of a SELECT or a PIVOT whose text becomes a column's name."""
    if node.get("type") == "PIVOT":
        return node["aggregates"] if len(node["aggregates"]) > 1 else []

    def is_one_column(item: Node) -> bool:
        if item["alias"] or item["class"] == "COLUMN_REF" or b"STAR" not in image(item):
            return True
        parts = list(walk(item, into_queries=False))
        stars = sum(part.get("class") == "STAR" for part in parts)
        return stars == sum(part.get("type") == "OPERATOR_UNPACK" for part in parts)

    return list(filter(is_one_column, node.get("select_list", ())))
