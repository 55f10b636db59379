"""Which statements change the store, which DuckDB runs, and which are refused.

DuckDB's own catalog lives in memory, so whatever a statement left there would be lost.
"""

from dataclasses import dataclass, fields

from ...engine.errors import OptionError, QueryError, suggest
from ...partitions.frames import Layout
from ..native.scan import is_default_schema
from .tokens import Tokens

_TEMPORARY = ("temp", "temporary")
_HAS_TEMPORARY_FORM = ("table", "view", "macro", "function", "sequence", "type")
_NOT_SUPPORTED = ("begin", "start", "commit", "end", "rollback", "abort", "export", "import")


@dataclass(frozen=True)
class CreateTable:
    name: str
    query: str
    layout: Layout
    replace: bool
    if_missing: bool


@dataclass(frozen=True)
class Insert:
    name: str
    columns: list[str]
    by_name: bool
    # A WITH clause that stood before the statement.
    ctes: str
    query: str


@dataclass(frozen=True)
class DropTable:
    name: str
    if_exists: bool


class _Cursor:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.position = tokens, 0

    @property
    def word(self) -> str:
        return self.tokens.word(self.position)

    def skip(self, *words: str) -> bool:
        found = all(self.tokens.word(self.position + i) == word for i, word in enumerate(words))
        self.position += len(words) if found else 0
        return found

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1].value

    def table_name(self) -> str | None:
        """None if the name is in another schema or database."""
        parts = [self.take()]
        while self.skip("."):
            parts.append(self.take())
        return parts[-1] if is_default_schema(parts[:-1]) else None


def is_analysis(tokens: Tokens) -> bool:
    """Whether an EXPLAIN also runs its statement."""
    return bool({"analyze", "analyse"} & {token.word for token in tokens[: _explained(tokens)]})


def _explained(tokens: Tokens) -> int:
    start = tokens.end_of_group(2) + 1 if tokens.word(1) == "(" else 1
    return start + (tokens.word(start) in ("analyze", "analyse"))


def without_change(tokens: Tokens, own_names: set[str]) -> Tokens:
    """An EXPLAIN of a statement that stores a query's rows becomes one of that query."""
    start = _explained(tokens)
    change = change_to_store(Tokens(tokens.text(start)))
    if change is None or (change.name.lower() in own_names and not isinstance(change, CreateTable)):
        return tokens
    if isinstance(change, DropTable) or is_analysis(tokens):
        raise QueryError("EXPLAIN would not store its result: explain the query alone")
    query = f"{change.ctes} FROM ({change.query})" if isinstance(change, Insert) else change.query
    return Tokens(f"{tokens.text(0, start)} {query}")


def change_to_store(tokens: Tokens) -> CreateTable | Insert | DropTable | None:
    """What a statement that parses asks of the store, or None if it is DuckDB's to run."""
    cursor = _Cursor(tokens)
    if cursor.word == "prepare":
        raise QueryError("PREPARE would hold on to an old snapshot: pass parameters to sql instead")
    if cursor.word in _NOT_SUPPORTED or cursor.skip("copy", "from", "database"):
        raise QueryError(
            f"{tokens[0].text.upper()} is not supported: each statement commits itself"
        )
    if cursor.word in ("with", "insert"):
        return _insert(cursor)
    if cursor.skip("drop", "table"):
        if_exists, name = cursor.skip("if", "exists"), cursor.table_name()
        if cursor.word == ",":
            raise QueryError("DROP TABLE takes one table at a time")
        return None if name is None else DropTable(name, if_exists)
    if not cursor.skip("create"):
        return None
    replace = cursor.skip("or", "replace")
    if cursor.word in (*_TEMPORARY, "secret", "persistent"):
        return None
    if cursor.skip("table"):
        return _create_table(cursor, replace)
    what = cursor.word.upper()
    advice = f": CREATE TEMP {what} lasts until then" if cursor.word in _HAS_TEMPORARY_FORM else ""
    raise QueryError(f"CREATE {what} would be lost when the data set is closed{advice}")


def _insert(cursor: _Cursor) -> Insert | None:
    """None for the forms that only DuckDB's own tables take, and for other statements."""
    tokens = cursor.tokens
    while cursor.word and not cursor.skip("insert", "into"):
        cursor.position = (
            tokens.end_of_group(cursor.position + 1) if cursor.word == "(" else cursor.position + 1
        )
    if not cursor.word or {"returning", "conflict"} & {token.word for token in tokens}:
        return None
    ctes, name, columns = tokens.text(0, cursor.position - 2), cursor.table_name(), []
    by_name = cursor.skip("by", "name")
    cursor.skip("by", "position")
    if cursor.word == "(" and tokens.word(cursor.position + 2) in (",", ")"):
        while cursor.take() != ")":
            columns.append(cursor.take())
    return (
        None if name is None else Insert(name, columns, by_name, ctes, tokens.text(cursor.position))
    )


def _create_table(cursor: _Cursor, replace: bool) -> CreateTable:
    if_missing, name = cursor.skip("if", "not", "exists"), cursor.table_name()
    options: dict[str, str] = {}
    if cursor.skip("with", "("):
        known = [field.name for field in fields(Layout)]
        while not cursor.skip(")"):
            option = cursor.take().lower()
            if option not in known:
                raise OptionError(
                    f"CREATE TABLE has no option {option!r}. {suggest(option, known)}"
                )
            value = cursor.take() if cursor.skip("=") else None
            if value is None or not (cursor.skip(",") or cursor.word == ")"):
                raise OptionError(f"write the option as {option} = 'value'")
            options[option] = value
    if name is None or not cursor.skip("as"):
        raise QueryError(
            "a stored table is made by CREATE TABLE name [WITH (…)] AS query, or by write"
        )
    tokens, stop = cursor.tokens, len(cursor.tokens)
    ending = [tokens.word(stop - back) for back in (3, 2, 1)]
    query = tokens.text(cursor.position)
    if ending == ["with", "no", "data"]:
        query = f"FROM ({tokens.text(cursor.position, stop - 3)}) LIMIT 0"
    elif ending[1:] == ["with", "data"]:
        query = tokens.text(cursor.position, stop - 2)
    return CreateTable(name, query, Layout(**options), replace, if_missing)  # pyright: ignore[reportArgumentType]
