"""The arguments of our table functions, which take other tables by name."""

from typing import Any

from ...engine.errors import OptionError, suggest
from ...partitions.schema import Schema
from .arrival import Scope, name_of
from .context import Context, Miss
from .syntax import Node, arguments, copied, options, subquery, table, walk


class TableCall:
    def __init__(
        self, source: Node, scope: Scope, context: Context, tables: list[str], known: list[str]
    ) -> None:
        call = source["function"]
        self.name, self.given = call["function_name"].lower(), options(call)
        self._source, self._scope, self._context = source, scope, context
        for option in self.given.keys() - known:
            raise OptionError(f"{self.name} has no option {option!r}. {suggest(option, known)}")
        self.tables = [self._constant(node, "a table's name") for node in arguments(call)]
        if len(self.tables) != len(tables) or not all(isinstance(t, str) for t in self.tables):
            usage = ", ".join([*map(repr, tables), f"{known[0]} := …"])
            raise OptionError(
                f"{self.name} takes tables by name, then named options: {self.name}({usage})"
            )

    def _constant(self, expression: Node, what: str) -> Any:
        try:
            return self._context.constant(expression, what)
        except Miss as miss:
            raise OptionError(f"{self.name}: {miss}") from None

    def value(self, option: str, default: Any = None) -> Any:
        found = self._constant(self.given[option], option) if option in self.given else None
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

    def stored(self, name: str) -> Schema | None:
        schema = None if name.lower() in self._scope else self._context.schema(name)
        return schema if schema and schema.time else None

    def stored_within(self, name: str) -> Schema | None:
        """The first table with a time that a CTE or a view reads."""
        cte = self._scope.get(name.lower())
        body = cte.entry if cte else self._context.engine.view(name)
        for node in walk(body or {}, True):
            inner = node.get("table_name", name)
            if (
                schema := self._context.schema(inner) if "table_name" in node else None
            ) and schema.time:
                return schema
        return None

    def time(self, schema: Schema | None) -> str:
        time = self.value("time") or (schema and schema.time and schema.time.name)
        if not isinstance(time, str):
            raise OptionError(
                f"{self.name} needs the name of the time column, as in time := 'time'"
            )
        return time

    def keys(self, schema: Schema | None) -> list[str]:
        given = self.texts("by")
        return [schema.key.name] if given is None and schema and schema.key else given or []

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
