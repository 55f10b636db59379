"""Carrying the order in which rows arrived from their table up to the SELECT that needs it.

DuckDB's threads deliver rows in no fixed order. So a scan numbers its rows in a hidden column,
which each subquery and CTE on the way passes on and each `*` leaves out.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...partitions.schema import Schema
from ..native import scan
from ..native.logical import HIDDEN, quoted
from .syntax import Node, Syntax, column, expressions, literal, our_function


class Arrival(NamedTuple):
    """The hidden columns of one source of rows."""

    row: Node
    # Whether the rows of one key are numbered in order of time.
    is_timed: bool = False
    key: Node | None = None

    @property
    def columns(self) -> list[Node]:
        return [self.row, self.key] if self.key else [self.row]


class Cte(NamedTuple):
    entry: Node
    siblings: list[Node]
    scope: "Scope"


Scope = Mapping[str, Cte]


def with_ctes(query: Node, scope: Scope) -> Scope:
    """The scope inside a query. Each of its CTEs sees those before it."""
    if "cte_name" in query:
        scope = {**scope, query["cte_name"].lower(): Cte({}, [], {})}
    siblings = query["cte_map"]["map"]
    for entry in list(siblings):
        scope = {**scope, entry["key"].lower(): Cte(entry, siblings, scope)}
    return scope


class Arrivals:
    """Adds hidden columns to one statement's tree, once for each place."""

    def __init__(self, syntax: Syntax, stored: Callable[[str], Schema | None]) -> None:
        self._syntax, self._stored = syntax, stored
        self._names = (f"{HIDDEN}{number}" for number in itertools.count())
        self._of_select: dict[int, list[Arrival]] = {}
        self._of_cte: dict[int, tuple[str, list[Arrival]]] = {}

    def within(self, select: Node, scope: Scope) -> list[Arrival]:
        """What the expressions of a SELECT can use, for each source that has an order."""
        if id(select) not in self._of_select:
            own = expressions(select)
            arrivals = []
            if not self._would_show(select, own):
                arrivals = self._of_source(select["from_table"], scope, is_first=True)
            for star in (node for node in own if node["class"] == "STAR"):
                relation = star["relation_name"].lower()
                hidden = [node["column_names"] for each in arrivals for node in each.columns]
                names = {name for source, name in hidden if relation in ("", source.lower())}
                star["exclude_list"] += sorted(names)
            self._of_select[id(select)] = arrivals
        return self._of_select[id(select)]

    def aggregates(self, select: Node) -> bool:
        if select["group_expressions"] or select["aggregate_handling"] != "STANDARD_HANDLING":
            return True
        calls = [node for node in expressions(select) if node["class"] == "FUNCTION"]
        names = {call["function_name"].lower() for call in calls if not call["is_operator"]}
        return bool(select["having"] or (names and names & self._syntax.aggregates))

    def _would_show(self, select: Node, own: list[Node]) -> bool:
        """Whether the SELECT takes columns in a way that cannot leave one out."""
        whole_rows = {
            _name_of(source).lower()
            for source in _sources(select["from_table"])
            if not self._has_column(source, _name_of(source))
        }
        # Our own functions skip the hidden fields of a row that is passed as a struct.
        ours = {
            id(a["expression"]) for node in own if our_function(node) for a in node["arguments"]
        }
        return any(
            node["class"] == "POSITIONAL_REFERENCE"
            or (node["class"] == "STAR" and node["expr"] is not None)
            or (
                node["class"] == "COLUMN_REF"
                and id(node) not in ours
                and ".".join(node["column_names"]).lower() in whole_rows
            )
            for node in own
        )

    def _has_column(self, source: Node, name: str) -> bool:
        if source["type"] == "TABLE_FUNCTION":
            return not source["alias"]
        schema = self._stored(source["table_name"]) if source["type"] == "BASE_TABLE" else None
        return bool(schema and schema.find(name))

    def _of_source(self, source: Node, scope: Scope, is_first: bool) -> list[Arrival]:
        kind = source["type"]
        if kind == "JOIN":
            if source["alias"] or source["ref_type"] == "NATURAL":
                return []
            left = self._of_source(source["left"], scope, is_first)
            if source["join_type"] in ("SEMI", "ANTI"):
                return left
            right = self._of_source(source["right"], scope, is_first=False)
            if source["ref_type"] == "ASOF":
                return left + [each._replace(is_timed=False) for each in right]
            return left + right
        if kind == "SUBQUERY":
            source["alias"] = source["alias"] or next(self._names)
            return _under(source["alias"], self._exported(source["subquery"]["node"], scope))
        if kind == "BASE_TABLE":
            *path, name = source["qualified_name"]["path"]
            if not path and name.lower() in scope:
                return self._of_cte_use(source, scope[name.lower()])
            if scan.is_default_schema(path) and (schema := self._stored(name)):
                return [] if source["at_clause"] else self._of_stored(source, schema)
        if is_first and kind in ("BASE_TABLE", "TABLE_FUNCTION", "EXPRESSION_LIST"):
            return self._numbered(source)
        return []

    def _of_stored(self, source: Node, schema: Schema) -> list[Arrival]:
        row, key = next(self._names), next(self._names)
        arguments = f"{literal(schema.name)}, {literal(row)}, row := {literal(row)}"
        call = f"{scan.FUNCTION}({arguments}, key := {literal(key)})"
        kept = {name: source[name] for name in ("sample", "column_name_alias")}
        alias = _replace(source, self._syntax.query(f"FROM {call}")["from_table"] | kept)
        return [Arrival(column(alias, row), schema.time is not None, column(alias, key))]

    def _numbered(self, source: Node) -> list[Arrival]:
        """A file, a temporary table or the like, which DuckDB reads in order for this."""
        row = next(self._names)
        query = f"FROM (SELECT *, row_number() OVER () AS {quoted(row)} FROM source)"
        numbered = self._syntax.query(query)["from_table"]
        numbered["subquery"]["node"]["from_table"] = dict(source)
        return [Arrival(column(_replace(source, numbered), row))]

    def _exported(self, query: Node, scope: Scope) -> list[Arrival]:
        """Add the hidden columns to a subquery's result, if its rows are those of its sources."""
        if query["type"] != "SELECT_NODE" or self.aggregates(query):
            return []
        modifiers = query["modifiers"]
        if any(
            m["type"] == "DISTINCT_MODIFIER" and not m["distinct_on_targets"] for m in modifiers
        ):
            return []

        def export(hidden: Node) -> Node:
            name = next(self._names)
            query["select_list"].append(hidden | {"alias": name})
            return column(name)

        arrivals = self.within(query, with_ctes(query, scope))
        return [Arrival(export(a.row), a.is_timed, a.key and export(a.key)) for a in arrivals]

    def _of_cte_use(self, source: Node, cte: Cte) -> list[Arrival]:
        if not cte.entry:
            return []
        if id(cte.entry) not in self._of_cte:
            self._of_cte[id(cte.entry)] = self._split(cte)
        name, arrivals = self._of_cte[id(cte.entry)]
        if arrivals:
            source.update(alias=_name_of(source), table_name=name, qualified_name={"path": [name]})
        return _under(source["alias"], arrivals)

    def _split(self, cte: Cte) -> tuple[str, list[Arrival]]:
        """Move the CTE's body to a hidden CTE, so that its other uses see no new columns."""
        name, body = next(self._names), cte.entry["value"]
        arrivals = self._exported(body["query_node"], cte.scope)
        if arrivals:
            hidden = ", ".join(quoted(c["column_names"][0]) for a in arrivals for c in a.columns)
            query = f"WITH c AS (SELECT * EXCLUDE ({hidden}) FROM {quoted(name)}) FROM c"
            cte.entry["value"] = self._syntax.query(query)["cte_map"]["map"][0]["value"]
            position = next(i for i, entry in enumerate(cte.siblings) if entry is cte.entry)
            cte.siblings.insert(position, {"key": name, "value": body})
        return name, arrivals


def _sources(source: Node) -> list[Node]:
    if source["type"] == "JOIN":
        return _sources(source["left"]) + _sources(source["right"])
    return [source]


def _name_of(source: Node) -> str:
    function = source.get("function") or {}
    return source["alias"] or source.get("table_name") or function.get("function_name", "")


def _replace(source: Node, replacement: Node) -> str:
    """Change a source in place, keeping the name that the query knows it by."""
    alias = _name_of(source)
    source.clear()
    source.update(replacement, alias=alias)
    return alias


def _under(alias: str, arrivals: list[Arrival]) -> list[Arrival]:
    def qualified(hidden: Node) -> Node:
        return column(alias, *hidden["column_names"])

    return [Arrival(qualified(a.row), a.is_timed, a.key and qualified(a.key)) for a in arrivals]
