"""A SELECT's clauses, with each name replaced by what it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..context import Context, Miss
from ..syntax import Node, conjuncts, string
from .names import Names
from .trees import Replace, columns_in, identity, nodes_of, rebuilt


@dataclass
class Clauses:
    """All but FROM and WHERE."""

    names: list[str]
    items: list[Node]
    # The clauses from GROUP BY on, as in the parse tree.
    rest: Node
    is_grouped: bool
    groups: list[Node]

    @classmethod
    def of(cls, select: Node, names: Names, context: Context) -> "Clauses":
        named = list(names.items(select["select_list"]))
        items, syntax = [item for _, item in named], context.syntax
        clauses = cls([name for name, _ in named], items, {}, False, [])
        rest = {name: select[name] for name in ("group_sets", "aggregate_handling")}
        rest["group_expressions"] = names.resolve(select["group_expressions"])
        clauses.groups = [clauses.numbered(each) or each for each in rest["group_expressions"]]
        if rest["aggregate_handling"] == "FORCE_AGGREGATES":
            clauses.groups = [
                item
                for item in items
                if columns_in(item)
                and not any(
                    syntax.is_aggregate(n) or n["class"] == "WINDOW" for n in nodes_of(item)
                )
            ]
        grouped = {name for group in clauses.groups for name in columns_in(group)}
        hiding = frozenset(
            alias
            for alias in (names.aliases if select["having"] else ())
            if (field := names.find(alias))
            and not grouped.intersection(columns_in(field.expression))
        )
        rest["having"], rest["qualify"] = (
            names.resolve(select["having"], hiding),
            names.resolve(select["qualify"]),
        )
        rest["modifiers"] = [
            clauses._modifier(modifier, select, names) for modifier in select["modifiers"]
        ]
        clauses.rest = rest
        clauses.is_grouped = (
            bool(rest["group_sets"] or rest["having"])
            or rest["aggregate_handling"] != "STANDARD_HANDLING"
        )
        clauses.is_grouped |= any(map(syntax.is_aggregate, clauses.nodes()))
        return clauses

    def _modifier(self, modifier: Node, select: Node, names: Names) -> Node:
        written = [item["alias"].lower() for item in select["select_list"]]

        def key(expression: Node) -> Node:
            """A bare name means a column of the result before one of the tables."""
            if expression["class"] == "STAR" and not expression["expr"]:
                return expression
            parts = [part.lower() for part in expression.get("column_names", ())]
            places = [i for i, name in enumerate(self.names, 1) if [name.lower()] == parts]
            if len({identity(self.items[i - 1]) for i in places}) > 1 and parts[0] in written:
                raise Miss(f"two columns of the result are named {parts[0]}")
            if len({identity(self.items[i - 1]) for i in places}) == 1:
                return string("") | {"literal": {"kind": "INTEGER", "text": str(places[0])}}
            return names.resolve(expression)

        if "orders" in modifier:
            return modifier | {
                "orders": [o | {"expression": key(o["expression"])} for o in modifier["orders"]]
            }
        if "distinct_on_targets" in modifier:
            return modifier | {
                "distinct_on_targets": list(map(key, modifier["distinct_on_targets"]))
            }
        return modifier

    def numbered(self, expression: Node) -> Node | None:
        """The item that a number stands for in GROUP BY or ORDER BY."""
        number = expression.get("literal", {})
        is_place = number.get("kind") == "INTEGER" and 1 <= int(number["text"]) <= len(self.items)
        return self.items[int(number["text"]) - 1] if is_place else None

    def modifier(self, kind: str) -> Node:
        return next((each for each in self.rest["modifiers"] if each["type"] == kind), {})

    def nodes(self) -> Sequence[Node]:
        rest = self.rest
        return nodes_of([self.items, rest["having"], rest["qualify"], rest["modifiers"]])

    def rebuilt(self, replace: Replace) -> "Clauses":
        later = {
            name: rebuilt(self.rest[name], replace) for name in ("having", "qualify", "modifiers")
        }
        return Clauses(
            self.names,
            [rebuilt(item, replace) for item in self.items],
            self.rest | later,
            self.is_grouped,
            self.groups,
        )

    def take(self, clause: str) -> list[Node]:
        """Remove a condition, and give its parts."""
        condition, self.rest = self.rest[clause], self.rest | {clause: None}
        return conjuncts(condition)
