"""What the names in a SELECT stand for: expressions over the columns of its rows."""

import re
from collections.abc import Iterator
from typing import Any

import duckdb

from ....engine.errors import Error
from ...native.logical import HIDDEN
from ..arrival import Scope
from ..context import Context, Miss
from ..function_kinds import Kind
from ..syntax import Node, arguments, built_in_name, column, literal, string
from .relation import Field
from .trees import nodes_of

# Each use of an alias repeats its expression, so a long chain of them could grow without bound.
_MOST_NODES = 2000
# From which argument on.
_NAME_THEIR_FIELDS = {"struct_pack": 0, "union_value": 0, "struct_insert": 1, "struct_update": 1}
# These mean to Python what they do to DuckDB.
_SIMPLE_PATTERN = re.compile(r"(\^|\$|\||(\w|\\d|\.)[+*]?)+", re.ASCII)
_CLOCKS = {
    **dict.fromkeys(["now", "current_timestamp", "get_current_timestamp"], "TIMESTAMPTZ"),
    **dict.fromkeys(["today", "current_date"], "DATE"),
}


class Names:
    """What a name means in one SELECT. Those that it does not know are left for DuckDB."""

    def __init__(self, context: Context, fields: list[Field], scope: Scope) -> None:
        self._context, self._fields, self._scope = context, fields, scope
        self.aliases: dict[str, Node] = {}

    def resolve(
        self,
        tree: Any,
        aliases_first: frozenset[str] = frozenset(),
        local: frozenset[str] = frozenset(),
    ) -> Any:
        """`aliases_first` names aliases that hide a column, and `local` a lambda's parameters."""
        if type(tree) is list:
            return [self.resolve(each, aliases_first, local) for each in tree]
        if type(tree) is not dict or "cte_map" in tree:
            return tree
        if "class" not in tree:
            return self._with_parts_resolved(tree, aliases_first, local)
        kind = tree["class"]
        if kind == "COLUMN_REF" and tree["column_names"][0].lower() not in local:
            return self._column(list(tree["column_names"]), aliases_first)
        if kind in ("STAR", "POSITIONAL_REFERENCE", "DEFAULT"):
            raise Miss("the query takes columns by a pattern or a position")
        if "function_name" in tree:
            return self._call(tree, aliases_first, local)
        if kind == "SUBQUERY":
            self._check_uncorrelated(tree["subquery"]["node"])
        if kind == "LAMBDA" and tree["syntax_type"] == "LAMBDA_KEYWORD":
            named = (n["column_names"] for n in nodes_of(tree["lhs"]) if "column_names" in n)
            local |= {names[0].lower() for names in named}
        return self._with_parts_resolved(tree, aliases_first, local) | {"alias": ""}

    def _with_parts_resolved(
        self, node: Node, aliases_first: frozenset[str], local: frozenset[str]
    ) -> Node:
        """It shares nothing but subqueries with the statement, which later passes change."""
        copy = node.copy()
        for name, part in node.items():
            if type(part) is dict or type(part) is list:
                copy[name] = self.resolve(part, aliases_first, local) if part else type(part)()
        return copy

    def _call(self, call: Node, aliases_first: frozenset[str], local: frozenset[str]) -> Node:
        name, syntax = call["function_name"].lower(), self._context.syntax
        if name == "alias":
            raise Miss("the query asks for a column's name")
        if name in _CLOCKS and call["class"] == "FUNCTION" and not call["arguments"]:
            return self._clock(name)
        if name == "ago" and built_in_name(call) and len(given := arguments(call)) == 1:
            span, now = self.resolve(given[0], aliases_first, local), self._clock("now")
            return syntax.expression("now - span::INTERVAL", now=now, span=span)
        path = [*call["qualified_name"]["path"][:-1], name]
        call = call | {"function_name": name, "qualified_name": {"path": path}, "alias": ""}
        if name == "struct_pack" and built_in_name(call):
            call["arguments"] = [x for each in call["arguments"] for x in self._unpacked(each)]
        if (first := _NAME_THEIR_FIELDS.get(name)) is not None:
            named = map(_with_field_name, call["arguments"][first:])
            call["arguments"] = [*call["arguments"][:first], *named]
        hiding = frozenset() if aliases_first and syntax.is_aggregate(call) else aliases_first
        return self._with_parts_resolved(call, hiding, local)

    def _unpacked(self, argument: Node) -> list[Node]:
        """`*COLUMNS(…)` as its columns, if it has a simple pattern or only leaves some out."""
        if argument["expression"]["type"] != "OPERATOR_UNPACK":
            return [argument]
        (star,), shown = argument["expression"]["children"], [f for f in self._fields if f.is_shown]
        if (
            argument["name"]
            or star["class"] != "STAR"
            or star["replace_list"]
            or star["rename_list"]
        ):
            return [argument]
        if not star["expr"]:
            names = [name for name, _ in self._starred(star)]
        elif (pattern := star["expr"].get("literal", {})).get("kind") == "STRING" and (
            _SIMPLE_PATTERN.fullmatch(pattern["text"]) and all(f.name.isascii() for f in shown)
        ):
            names = [f.name for f in shown if re.search(pattern["text"], f.name)]
        else:
            names = []
        return [{"name": name, "expression": column(name)} for name in names] or [argument]

    def _column(self, parts: list[str], aliases_first: frozenset[str]) -> Node:
        first, syntax = parts[0].lower(), self._context.syntax
        found, rest = self.find(parts[1], first) if len(parts) > 1 else None, parts[2:]
        if found is None:
            found, rest = self.find(first) if first not in aliases_first else None, parts[1:]
        expression = found.expression if found else self.aliases.get(first)
        if expression is None and not rest and first in _CLOCKS:
            return self._clock(first)
        if (
            expression is None
            and not rest
            and (row := [f for f in self._fields if f.source.lower() == first])
        ):
            packed = [{"name": field.name, "expression": field.expression} for field in row]
            return syntax.expression("struct_pack(a := 1)") | {"arguments": packed}
        if expression is None:
            if first.startswith(HIDDEN) or len(parts) > 1:
                raise Miss(f"{'.'.join(parts)} is not one of its columns")
            return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": parts}
        for name in rest:
            expression = syntax.expression(
                "struct_extract(x, name)", x=expression, name=string(name)
            )
        return expression

    def find(self, name: str, source: str | None = None) -> Field | None:
        found = [
            field
            for field in self._fields
            if field.name.lower() == name.lower()
            if (field.is_shown if source is None else field.source.lower() == source)
        ]
        if len(found) > 1:
            raise Miss(f"two of its tables have a column {name}")
        return found[0] if found else None

    def _clock(self, name: str) -> Node:
        """One moment for all the batches."""
        context = self._context
        context.now = context.now or context.constant(
            context.syntax.expression("now()::VARCHAR"), ""
        )
        return context.syntax.expression(f"{literal(context.now)}::TIMESTAMPTZ::{_CLOCKS[name]}")

    def _check_uncorrelated(self, query: Node) -> None:
        try:
            self._context.describe(query, self._scope)
        except (duckdb.Error, Error):
            raise Miss("a subquery refers to the query around it") from None

    def items(self, select_list: list[Node]) -> Iterator[tuple[str, Node]]:
        for item in select_list:
            if item["class"] == "STAR" and not item["expr"] and not item["alias"]:
                yield from self._starred(item)
                continue
            self.check_name(item)
            expression = self.resolve(item)
            if len(nodes_of(expression)) > _MOST_NODES:
                raise Miss("an expression is too long")
            if item["alias"] and not _has_side_effects(expression, self._context):
                self.aliases[item["alias"].lower()] = expression
            yield item["alias"] or self._name_of(item), expression

    def check_name(self, item: Node) -> None:
        if not item["alias"] and any(x["type"] == "OPERATOR_UNPACK" for x in nodes_of(item)):
            raise Miss("DuckDB names a column after the columns of a pattern")

    def _name_of(self, item: Node) -> str:
        if item["class"] != "COLUMN_REF":
            return self._context.syntax.expression_text(item)
        *path, name = item["column_names"]
        field = self.find(name, path[0].lower() if path else None) if len(path) < 2 else None
        return field.name if field else name

    def _starred(self, star: Node) -> Iterator[tuple[str, Node]]:
        source = star["relation_name"].lower()
        fields = [f for f in self._fields if (f.source.lower() == source if source else f.is_shown)]

        def named(name: str, table: str = "") -> list[Field]:
            found = [
                f
                for f in fields
                if f.name.lower() == name.lower() and table.lower() in ("", f.source.lower())
            ]
            if not found:
                raise Miss(f"{name} is not one of its columns")
            return found

        excluded = [field for name in star["exclude_list"] for field in named(name)]
        for each in star["qualified_exclude_list"]:
            if any(
                not f.is_shown and f.name.lower() == each["column"].lower() for f in self._fields
            ):
                raise Miss("EXCLUDE names one side of a USING column")
            excluded += named(each["column"], each["table"])
        replaced = {id(f): r["value"] for r in star["replace_list"] for f in named(r["key"])}
        renames = {
            id(f): r["value"]
            for r in star["rename_list"]
            for f in named(r["key"]["column"], r["key"]["table"])
        }
        if not fields or len(replaced) > len(star["replace_list"]):
            raise Miss("a star does not stand for distinct columns of its tables")
        for field in fields:
            if not any(field is each for each in excluded):
                expression = (
                    self.resolve(replaced[id(field)]) if id(field) in replaced else field.expression
                )
                yield renames.get(id(field), field.name), expression


def _with_field_name(argument: Node) -> Node:
    name = argument["name"] or argument["expression"].get("column_names", [""])[-1]
    return argument | {"name": name}


def _has_side_effects(expression: Node, context: Context) -> bool:
    calls = (node for node in nodes_of(expression) if node["class"] == "FUNCTION")
    return any(context.syntax.kind(call) & ~Kind.AGGREGATE for call in calls)
