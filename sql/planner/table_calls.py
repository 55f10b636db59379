"""The arguments of our table functions, which take other tables by name."""

from typing import Any

from ...engine.errors import NotFoundError, OptionError, suggest
from ...partitions.schema import Schema
from .arrival import Scope, name_of
from .context import Context, Miss
from .syntax import Node, arguments, copied, options, select_from, subquery, table, walk


class TableCall:
    def __init__(
        self, source: Node, scope: Scope, context: Context, tables: list[str], known: list[str]
    ) -> None:
        call = source["function"]
        self.name, self.given = call["function_name"].lower(), options(call)
        self._source, self._scope, self._context = source, scope, context
        for option in self.given.keys() - known:
            raise OptionError(f"{self.name} has no option {option!r}. {suggest(option, known)}")
        self.tables = [
            node["column_names"][-1]
            if "column_names" in node
            else self._read(node, "a table's name")
            for node in arguments(call)
        ]
        if len(self.tables) != len(tables) or not all(isinstance(t, str) for t in self.tables):
            usage = ", ".join([*map(repr, tables), f"{known[0]} := …"])
            raise OptionError(
                f"{self.name} takes tables by name, then named options: {self.name}({usage})"
            )

    def _read(self, expression: Node, what: str, is_span: bool = False) -> Any:
        try:
            return (self._context.span if is_span else self._context.constant)(expression, what)
        except Miss as miss:
            raise OptionError(f"{self.name}: {miss}") from None

    def value(self, option: str, default: Any = None, is_span: bool = False) -> Any:
        found = self._read(self.given[option], option, is_span) if option in self.given else None
        return default if found is None else found

    def texts(self, option: str) -> list[str] | None:
        """An option that is a string or a list of them."""
        value = self.value(option)
        values = [value] if isinstance(value, str) else value
        if values is not None and not (
            isinstance(values, list) and all(isinstance(v, str) for v in values)
        ):
            raise OptionError(
                f"{self.name}: {option} must be a string or a list of them, not {value!r}"
            )
        return values

    def layout(self, name: str) -> Schema | None:
        """That of a stored table with a time, or of the first that a CTE or a view reads."""
        cte = self._scope.get(name.lower())
        body = cte.entry if cte else self._context.engine.view(name) or table(name)
        names = [node["table_name"] for node in walk(body, True) if "table_name" in node]
        names = [each for each in names if each.lower() not in (cte.scope if cte else ())]
        return next((s for s in map(self._context.schema, names) if s and s.id and s.time), None)

    def columns(self, name: str) -> dict[str, Any]:
        """The SQL type of each."""
        everything = select_from(table(name), [self._context.syntax.expression("*")])
        try:
            return self._context.describe(everything, self._scope)
        except Miss as miss:
            raise OptionError(f"{self.name} cannot be used here: {miss}") from None

    def column(self, wanted: str, name: str, columns: dict[str, Any], advice: str = "") -> str:
        if found := next((each for each in columns if each.lower() == wanted.lower()), None):
            return found
        advice = advice or suggest(wanted, columns)
        raise NotFoundError(f"{self.name}: {name!r} has no column {wanted!r}. {advice}")

    def time(self, name: str, columns: dict[str, Any], layouts: list[Schema | None]) -> str:
        """The one that is given, or else a layout's, or else the only date or timestamp."""
        if isinstance(given := self.value("time"), str):
            return self.column(given, name, columns)
        known = [each.time.name.lower() for each in layouts if each and each.time]
        times = [column for time in known for column in columns if column.lower() == time][:1]
        times = times or [
            n for n, kind in columns.items() if kind.id.startswith(("date", "timestamp"))
        ]
        if len(times) != 1 or given is not None:
            raise OptionError(
                f"{self.name} needs the time column of {name!r}, as in time := 'time'"
            )
        return times[0]

    def keys(self, name: str, columns: dict[str, Any], layouts: list[Schema | None]) -> list[str]:
        """Those that are given, or else a layout's. No key is never taken for granted."""
        advice = "Name the key as in by := 'sym', or write by := [] if there is none."
        if (given := self.texts("by")) is not None:
            return [self.column(each, name, columns) for each in given]
        if not any(layouts):
            raise OptionError(f"{self.name} cannot tell the key of {name!r}. {advice}")
        keys = [each.key.name for each in layouts if each and each.key]
        return [self.column(key, name, columns, advice) for key in keys[:1]]

    def become(self, query: str, sources: dict[str, str]) -> Node:
        """Replace the call by a query, in which each placeholder stands for a table by name."""
        tree = self._context.syntax.query(query)
        for node in list(walk(tree, True)):
            if node.get("table_name") in sources:
                node.update(table(sources[node["table_name"]], node["alias"]))
        kept = {name: self._source[name] for name in ("sample", "column_name_alias")}
        replacement = subquery(copied(tree), name_of(self._source)) | kept
        self._source.clear()
        self._source.update(replacement)
        return self._source
