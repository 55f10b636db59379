"""Carrying the order in which rows arrived from their table up to the SELECT that needs it.

DuckDB's threads deliver rows in no fixed order. So a scan numbers its rows in a hidden column,
which each subquery and CTE on the way passes on and each `*` leaves out.
"""

import itertools
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from ...engine.in_order import InOrder
from ...engine.rows import RowFunction
from ...engine.series_functions import SeriesFunction
from ...partitions.schema import Schema
from ..native import scan
from ..native.logical import HIDDEN, quoted
from .function_kinds import Kind
from .syntax import Node, Syntax, column, expressions, literal, our_function, walk, without_ctes

_VIRTUAL_COLUMNS = {"rowid", "filename", "file_index", "file_row_number"}


class Arrival(NamedTuple):
    """The hidden columns of one source of rows."""

    row: Node
    key: Node | None = None
    # The name of the stored column in whose order the rows of one key are numbered.
    time: str | None = None
    # False once a subquery has sorted the rows anew, or rows have been multiplied without numbers.
    orders_its_rows: bool = True
    # That stored column itself, if a function needs it. It is hidden once a subquery passes it on.
    times: Node | None = None

    def through(self, rename: Callable[[Node], Node]) -> "Arrival":
        row, key, times = (node and rename(node) for node in (self.row, self.key, self.times))
        return self._replace(row=row, key=key, times=times)

    @property
    def columns(self) -> list[Node]:
        nodes = filter(None, (self.row, self.key, self.times))
        return [node for node in nodes if node["column_names"][-1].startswith(HIDDEN)]


class Cte(NamedTuple):
    entry: Node
    siblings: list[Node]
    scope: "Scope"


Scope = Mapping[str, Cte]
Stored = Callable[[str], Schema | None]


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

    def __init__(self, syntax: Syntax, stored: Stored, nodes: list[Node], places: Set[str]) -> None:
        """A table that has one of the columns `places` has its rows numbered by that."""
        self._syntax, self._stored, self._places = syntax, stored, places
        # Numbering the rows of a file or a table function costs its scan the threads.
        self._numbers_any_source = any(
            isinstance(our_function(n), SeriesFunction | RowFunction | InOrder) for n in nodes
        )
        self._carries_times = any(map(_lacks_times, nodes))
        named = {name.lower() for node in nodes for name in node.get("column_names", ())}
        self._names_virtual_column = bool(named & _VIRTUAL_COLUMNS)
        self._names = (f"{HIDDEN}{number}" for number in itertools.count())
        self._of_select: dict[int, list[Arrival]] = {}
        self._hidden_ctes: dict[str, Cte] = {}
        self._of_cte: dict[int, tuple[str, list[Arrival]]] = {}

    def within(self, select: Node, scope: Scope) -> list[Arrival]:
        """What the expressions of a SELECT can use, for each source that has an order."""
        if id(select) not in self._of_select:
            own = expressions(select)
            arrivals = []
            if not self._would_show(select, own, scope):
                arrivals = self._of_source(select["from_table"], scope, is_first=True)
            # The stars of ORDER BY ALL and count(t.*) do not stand for the sources' columns.
            special = {
                id(key["expression"]) for m in select["modifiers"] for key in m.get("orders", ())
            }
            counts = (node for node in own if node.get("function_name", "").lower() == "count")
            special |= {id(a["expression"]) for count in counts for a in count["arguments"]}
            for star in (
                node for node in own if node["class"] == "STAR" and id(node) not in special
            ):
                relation = star["relation_name"].lower()
                hidden = [node["column_names"] for each in arrivals for node in each.columns]
                names = {name for source, name in hidden if relation in ("", source.lower())}
                star["exclude_list"] += sorted(names)
            self._of_select[id(select)] = arrivals
        return self._of_select[id(select)]

    def aggregates(self, select: Node) -> bool:
        if select["group_sets"] or select["aggregate_handling"] != "STANDARD_HANDLING":
            return True
        return bool(select["having"]) or any(map(self._syntax.is_aggregate, expressions(select)))

    def merges_rows(self, select: Node) -> bool:
        distinct = (m for m in select["modifiers"] if m["type"] == "DISTINCT_MODIFIER")
        return any(not m["distinct_on_targets"] for m in distinct) or self.aggregates(select)

    def _would_show(self, select: Node, own: list[Node], scope: Scope) -> bool:
        """Whether the SELECT takes columns in a way that cannot leave one out."""
        whole_rows = {
            name_of(source).lower()
            for source in sources(select["from_table"])
            if not self.has_column(source, name_of(source), scope)
        }
        # Subqueries can name our rows too, and `t.f()` is `f(t)`.
        tree = list(walk(without_ctes(select), into_queries=True))
        nodes = [node for node in tree if "class" in node]
        # Our own functions skip the hidden fields of a row that is passed as a struct.
        ours = {id(a["expression"]) for n in nodes if our_function(n) for a in n["arguments"]}
        named = {
            ".".join(node.get("column_names", [node.get("schema", "")])).lower()
            for node in nodes
            if id(node) not in ours
        }
        inner = [node for node in tree if "from_table" in node][1:]
        for query in inner:
            its_own = {name_of(source).lower() for source in sources(query["from_table"])}
            named |= {n.get("relation_name", "").lower() for n in expressions(query)} - its_own
        return bool(named & (whole_rows - {""})) or any(
            node["class"] == "POSITIONAL_REFERENCE" or (node["class"] == "STAR" and node["expr"])
            for node in own
        )

    def has_column(self, source: Node, name: str, scope: Scope) -> bool:
        """Whether the source is known to have a column of that name."""
        return name.lower() in map(str.lower, self._known_columns(source, scope))

    def _known_columns(self, source: Node, scope: Scope) -> list[str]:
        kind, query, names = source["type"], None, []
        table, aliases = source.get("table_name", ""), source.get("column_name_alias", [])
        if kind == "TABLE_FUNCTION":
            function = source["function"]
            if function["function_name"] != scan.FUNCTION:
                return aliases or [function["function_name"]]
            table = function["arguments"][0]["expression"]["literal"]["text"]
        if kind == "SUBQUERY":
            query = source["subquery"]["node"]
        elif kind == "BASE_TABLE" and (cte := {**scope, **self._hidden_ctes}.get(table.lower())):
            body, scope = cte.entry.get("value", {}), cte.scope
            query, aliases = (
                body.get("query_node"),
                aliases + body.get("aliases", [])[len(aliases) :],
            )
        elif schema := self._stored(table):
            names = schema.dtypes.names()
        for item in query.get("select_list", ()) if query else ():
            if query and item["class"] == "STAR":
                inner, gone = (
                    with_ctes(query, scope),
                    {name.lower() for name in item["exclude_list"]},
                )
                renamed = {
                    each["key"]["column"].lower(): each["value"] for each in item["rename_list"]
                }
                for each in sources(query["from_table"]):
                    if item["relation_name"].lower() in ("", name_of(each).lower()):
                        found = self._known_columns(each, inner)
                        names += [renamed.get(n.lower(), n) for n in found if n.lower() not in gone]
            else:
                names.append(item["alias"] or item.get("column_names", [""])[-1])
        return aliases + names[len(aliases) :]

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
                return left + [each._replace(time=None) for each in right]
            return [
                each._replace(orders_its_rows=False) if not (left and right) else each
                for each in left + right
            ]
        if kind == "SUBQUERY":
            source["alias"] = source["alias"] or next(self._names)
            return _under(source["alias"], self._exported(source["subquery"]["node"], scope))
        if kind == "BASE_TABLE":
            *path, name = source["qualified_name"]["path"]
            if not path and name.lower() in scope:
                return self._of_cte_use(source, scope[name.lower()])
            if scan.is_default_schema(path) and (schema := self._stored(name)):
                return [] if source["at_clause"] else self._of_stored(source, schema)
            if not path and "." not in name:  # a temporary table or view, and not a file
                return self._numbered(source)
        can_number = is_first and kind in ("BASE_TABLE", "TABLE_FUNCTION", "EXPRESSION_LIST")
        return self._numbered(source) if can_number and self._numbers_any_source else []

    def _of_stored(self, source: Node, schema: Schema) -> list[Arrival]:
        if place := next((x.name for x in schema.columns if x.name in self._places), None):
            return [Arrival(column(name_of(source), place))]
        row, key = next(self._names), next(self._names)
        arguments = f"{literal(source['table_name'])}, {literal(row)}, row := {literal(row)}"
        call = f"{scan.FUNCTION}({arguments}, key := {literal(key)})"
        kept = {name: source[name] for name in ("sample", "column_name_alias")}
        alias = replace_source(source, self._syntax.query(f"FROM {call}")["from_table"] | kept)
        time, times = schema.time and schema.time.name, None
        if time and self._carries_times and not kept["column_name_alias"]:
            times = column(alias, time)
        return [Arrival(column(alias, row), column(alias, key), time, times=times)]

    def _numbered(self, source: Node) -> list[Arrival]:
        """A file, a temporary table or the like, which DuckDB reads in order for this."""
        if self._names_virtual_column:  # which the subquery would hide
            return []
        row = next(self._names)
        query = f"FROM (SELECT *, row_number() OVER () AS {quoted(row)} FROM source)"
        numbered = self._syntax.query(query)["from_table"]
        numbered["subquery"]["node"]["from_table"] = dict(source)
        return [Arrival(column(replace_source(source, numbered), row))]

    def _exported(self, query: Node, scope: Scope) -> list[Arrival]:
        """Add the hidden columns to a subquery's result, if its rows are those of its sources."""
        if query["type"] != "SELECT_NODE" or self.merges_rows(query):
            return []

        def export(hidden: Node) -> Node:
            name = next(self._names)
            query["select_list"].append(hidden | {"alias": name})
            return column(name)

        arrivals = self.within(query, with_ctes(query, scope))
        sorts = any(modifier["type"] == "ORDER_MODIFIER" for modifier in query["modifiers"])
        if sorts or any(Kind.MULTIPLYING in self._syntax.kind(n) for n in expressions(query)):
            arrivals = [arrival._replace(orders_its_rows=False) for arrival in arrivals]
        return [arrival.through(export) for arrival in arrivals]

    def _of_cte_use(self, source: Node, cte: Cte) -> list[Arrival]:
        if not cte.entry:
            return []
        if id(cte.entry) not in self._of_cte:
            self._of_cte[id(cte.entry)] = self._split(cte)
        name, arrivals = self._of_cte[id(cte.entry)]
        if arrivals:
            source.update(alias=name_of(source), table_name=name, qualified_name={"path": [name]})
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
            self._hidden_ctes[name] = cte._replace(entry={"key": name, "value": body})
            cte.siblings.insert(position, self._hidden_ctes[name].entry)
        return name, arrivals


def _lacks_times(call: Node) -> bool:
    function = our_function(call)
    if not (isinstance(function, SeriesFunction) and function.needs_times):
        return False
    is_window = call["class"] == "WINDOW"
    return not (call["arg_orders"] + call["orders"] if is_window else call["order_bys"]["orders"])


def sources(source: Node) -> list[Node]:
    if source["type"] == "JOIN":
        return sources(source["left"]) + sources(source["right"])
    return [source]


def name_of(source: Node) -> str:
    function = source.get("function") or {}
    return source["alias"] or source.get("table_name") or function.get("function_name", "")


def replace_source(source: Node, replacement: Node) -> str:
    """Change a source in place, keeping the name that the query knows it by."""
    alias = name_of(source)
    source.clear()
    source.update(replacement, alias=alias)
    return alias


def _under(alias: str, arrivals: list[Arrival]) -> list[Arrival]:
    return [each.through(lambda node: column(alias, *node["column_names"])) for each in arrivals]
