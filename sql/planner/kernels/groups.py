"""Planning GROUP BY the key, a bucket of time and other values, and one key's rows as a whole."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ....engine.in_order import InOrder
from ....engine.series_functions import SeriesFunction
from ....partitions.schema import Column
from ...flows.buckets import Buckets
from ...flows.calls import ValueCall
from ...flows.feeds import Feed
from ...flows.flow import Flow, Types
from ...flows.group_steps import grouped
from ...flows.groups import Grouping
from ...flows.series_calls import SeriesCall
from ...flows.value_groups import can_group_by, grouped_by_values
from ..context import Miss
from ..syntax import Node, built_in_name, column, our_function
from .calls import Planned, aggregate, call_and_field
from .clauses import Clauses
from .relation import Relation
from .spans import buckets_of
from .trees import column_name, identity

_NOT_IN_ORDER = "the groups are not the table's key and one bucket of its time"


@dataclass
class Groups:
    """Groups and their aggregates, which are collected and then added to a relation's flow."""

    relation: Relation
    by_key: bool = False
    buckets: Buckets | None = None
    label: Column | None = None
    values: tuple[str, ...] = ()
    # What stands for each expression that is grouped by, and for each aggregate.
    results: dict[str, Node] = field(default_factory=dict)
    planned: dict[str, Planned] = field(default_factory=dict)

    @property
    def within_key(self) -> bool:
        return self.by_key or self.relation.flow.has_one_key

    @property
    def can_merge(self) -> bool:
        return all(each.call.merger for each in self.planned.values())

    def by_value(self, expression: Node) -> None:
        relation = self.relation
        if not relation.context.strategy.expects_few_groups:
            raise Miss("the groups are many, and the rows are not in their order")
        number, back = _as_number(expression, relation)
        if not can_group_by(dtype := relation.dtype(number)) or not relation.keeps_type(number):
            raise Miss(f"there is no kernel for groups by {dtype}")
        name = relation.column(number)
        self.values += () if name in self.values else (name,)
        self.results[identity(expression)] = back(column(name))

    def aggregate(self, call: Node) -> Planned:
        if (name := identity(call)) not in self.planned:
            self._check_order(call)
            self.planned[name] = aggregate(call, self.relation, self.within_key)
        return self.planned[name]

    def _check_order(self, call: Node) -> None:
        name, function = built_in_name(call), our_function(call)
        follows_order = name in ("first", "last") or isinstance(function, SeriesFunction | InOrder)
        is_by_time = self.within_key and call["order_bys"]["orders"]
        if follows_order and self.relation.is_sorted_frame and not is_by_time:
            raise Miss(f"{name} follows the order that the data frame had before it was sorted")

    def _taken_whole(self, grouping: Grouping, types: Types) -> Flow | None:
        if not any(isinstance(call, ValueCall) for call in grouping.calls):
            return None
        from .whole_columns import taken_whole  # which most groups do not need

        return taken_whole(self.relation, grouping, types, bool(self.values))

    def add_to_flow(self) -> None:
        relation, planned = self.relation, self.planned.values()
        types = {name: dtype for each in planned for name, dtype in each.types.items()}
        calls, feed = tuple(each.call for each in planned), Feed(relation.flow.types)
        grouping = Grouping(self.by_key, self.buckets, self.label, calls, feed)
        if whole := self._taken_whole(grouping, types):
            relation.restart(whole)
        elif not self.can_merge and (self.values or not self.within_key):
            raise Miss(
                _NOT_IN_ORDER
                if self.values
                else "a median or a series needs the key among its groups"
            )
        elif self.values:
            relation.restart(grouped_by_values(relation.flow, grouping, self.values, types))
        else:
            relation.restart(grouped(relation.flow, grouping, types))
        parts = {"key": self.by_key, "bucket": self.label, "value": self.values}
        by = " and ".join(name for name, is_used in parts.items() if is_used)
        whole = "one series" if any(isinstance(x, SeriesCall) for x in calls) else "whole columns"
        relation.notes.append(f"groups by {by}" if by else "totals" if self.can_merge else whole)


def _as_number(expression: Node, relation: Relation) -> tuple[Node, Callable[[Node], Node]]:
    """A CASE that chooses among texts as one among numbers, and how to get the text from that."""
    checks = expression.get("case_checks", [])
    choices = [*(check["then_expr"] for check in checks), expression.get("else_expr", {})]
    if any(
        each.get("literal", {}).get("kind") not in ("STRING", "NULL_LITERAL") for each in choices
    ):
        return expression, lambda same: same
    parse, texts = relation.context.syntax.expression, list(map(identity, choices))
    numbers = [parse(f"{texts.index(text)}::BIGINT") for text in texts]

    def case(tests: list[Node], values: list[Node]) -> Node:
        pairs = [{"when_expr": t, "then_expr": x} for t, x in zip(tests, values, strict=False)]
        return expression | {"case_checks": pairs, "else_expr": values[-1]}

    def back(number: Node) -> Node:
        return case([parse("x = n", x=number, n=each) for each in numbers[:-1]], choices)

    return case([check["when_expr"] for check in checks], numbers), back


def distinct_groups(relation: Relation, clauses: Clauses) -> dict[str, Node]:
    """By identity. A cast of one group is left out, unless it may tell 0.0 from -0.0."""
    groups = {identity(group): group for group in clauses.groups}
    return {
        name: group
        for name, group in groups.items()
        if group["class"] != "CAST"
        or identity(group["child"]) not in groups
        or relation.dtype(group["child"]).is_float()
    }


def plan_groups(relation: Relation, clauses: Clauses, has_series: bool) -> Clauses:
    """Leaves the relation with a row for each group, and gives the clauses over those."""
    context, sets, trips = relation.context, clauses.rest["group_sets"], relation.trips
    if len(sets) > 1 or any(node["type"] == "GROUPING_FUNCTION" for node in clauses.nodes()):
        raise Miss("it has grouping sets")
    if clauses.groups and not (relation.flow.key or relation.flow.time or relation.is_large):
        raise Miss("its rows are not in order of a key or a time")
    groups = _groups_of(relation, distinct_groups(relation, clauses))

    def replace(node: Node) -> Node | None:
        call, field = call_and_field(node)
        if context.syntax.is_aggregate(call):
            return groups.aggregate(call).giving(field)
        if column_name(node) and identity(node) not in groups.results:
            raise Miss("a column is neither grouped nor aggregated")
        return groups.results.get(identity(node))

    is_total = not (clauses.groups or has_series)
    clauses = clauses.rebuilt(replace)
    if is_total and not (groups.planned and groups.can_merge):
        raise Miss("a median needs the key among its groups")
    # With no order to gain from, a trip for each batch would cost more than the kernels save.
    if (groups.values or is_total) and relation.trips > trips:
        raise Miss("only DuckDB can work out one of its expressions")
    groups.add_to_flow()
    relation.filters += clauses.take("having")
    clauses.rest |= {
        "group_expressions": [],
        "group_sets": [],
        "aggregate_handling": "STANDARD_HANDLING",
    }
    clauses.is_grouped, clauses.groups = False, []
    return clauses


def _groups_of(relation: Relation, expressions: dict[str, Node]) -> Groups:
    groups, values = Groups(relation), []
    for name, expression in expressions.items():
        if column_name(expression) == (relation.flow.key or ""):
            groups.by_key, groups.results[name] = True, expression
        elif not groups.buckets and (buckets := buckets_of(expression, relation)):
            label = Column(relation.context.fresh("bucket"), "", relation.dtype(expression))
            groups.buckets, groups.label, groups.results[name] = buckets, label, column(label.name)
        else:
            values.append(expression)
    if values and not relation.is_large:
        raise Miss(_NOT_IN_ORDER)
    relation.apply_filters()
    for expression in values:
        groups.by_value(expression)
    return groups
