"""Which statements change the store, which DuckDB runs, and which are refused.

DuckDB's own catalog lives in memory, so whatever a statement left there would be lost. These
statements have no parse tree, but DuckDB has already found that they parse.
"""

from dataclasses import field, fields

from ...engine.errors import OptionError, QueryError, suggest
from ...engine.frozen import frozen
from ...partitions.frames import Layout
from .tokens import Cursor, Tokens

_TEMPORARY = ("temp", "temporary")
_HAS_TEMPORARY_FORM = ("macro", "function", "sequence", "type")
_TRANSACTIONS = {"begin": "begin", "start": "begin", "commit": "commit", "end": "commit"}
_TRANSACTIONS |= {"rollback": "rollback", "abort": "rollback"}


@frozen
class Change:
    name: str


@frozen
class Create(Change):
    is_view: bool
    replace: bool
    if_missing: bool
    # What stands in parentheses after the name, and the query after AS. Either can be empty.
    columns: str
    query: str
    layout: Layout


@frozen
class Drop(Change):
    is_view: bool
    if_exists: bool


@frozen
class Alter(Change):
    is_view: bool
    if_exists: bool
    # The tokens after the table's name.
    action: Tokens


@frozen
class Insert(Change):
    columns: list[str]
    by_name: bool
    # A WITH clause that stood before the statement.
    ctes: str
    query: str


@frozen
class Edit(Change):
    """An UPDATE, or without assignments a DELETE."""

    alias: str
    # Whether its name comes with a schema, and so cannot be a CTE's.
    is_qualified: bool
    ctes: str = ""
    other_tables: str = ""
    where: str = ""
    assignments: dict[str, str] = field(default_factory=dict)


@frozen
class CopyFrom(Change):
    path: str


def transaction_step(tokens: Tokens) -> str | None:
    """ "begin", "commit" or "rollback"."""
    step = _TRANSACTIONS.get(tokens.word(0))
    if step and tokens[-1].word == "only":
        raise QueryError("a transaction cannot be READ ONLY: to read one version, use db.at")
    return step


def is_analysis(tokens: Tokens) -> bool:
    """Whether an EXPLAIN also runs its statement."""
    return bool({"analyze", "analyse"} & {token.word for token in tokens[: explained(tokens)]})


def explained(tokens: Tokens) -> int:
    has_options = tokens.word(1) == "(" and tokens.word(2) not in ("select", "from", "with", "(")
    start = tokens.end_of_group(2) + 1 if has_options else 1
    return start + (tokens.word(start) in ("analyze", "analyse"))


def without_change(tokens: Tokens, own_names: set[str]) -> Tokens:
    """An EXPLAIN of a statement that stores a query's rows becomes one of that query."""
    start = explained(tokens)
    change = change_to_store(Tokens(tokens.text(start)), own_names)
    if change is None:
        return tokens
    if not isinstance(change, Create | Insert) or not change.query or is_analysis(tokens):
        raise QueryError("EXPLAIN would not store its result: explain the query alone")
    query = f"{change.ctes} FROM ({change.query})" if isinstance(change, Insert) else change.query
    return Tokens(f"{tokens.text(0, start)} {query}")


def change_to_store(tokens: Tokens, own_names: set[str]) -> Change | None:
    """What a statement asks of the store, or None if it is DuckDB's to run."""
    cursor = Cursor(tokens)
    if cursor.word == "prepare":
        raise QueryError("PREPARE would hold on to an old snapshot: pass parameters to sql instead")
    if cursor.word in ("export", "import") or cursor.skip("copy", "from", "database"):
        raise QueryError(
            f"{tokens[0].text.upper()} of a database is not supported: copy its folder"
        )
    ctes = cursor.ctes()
    if not (read := _READERS.get(cursor.word)):
        return None
    cursor.take()
    change = read(cursor, ctes)
    if change and change.name.lower() in own_names:
        if isinstance(change, Create):
            raise QueryError(f"a temporary table or view is named {change.name!r}: drop it first")
        return None
    if change and cursor.word:
        raise QueryError(f"{cursor.word.upper()} is not supported for a stored table")
    return change


def _create(cursor: Cursor, _: str) -> Create | None:
    replace = cursor.skip("or", "replace")
    if cursor.word in (*_TEMPORARY, "secret", "persistent"):
        return None
    if (what := cursor.take().lower()) not in ("table", "view"):
        advice = (
            f": CREATE TEMP {what.upper()} lasts until then" if what in _HAS_TEMPORARY_FORM else ""
        )
        raise QueryError(f"CREATE {what.upper()} would be lost when the data set is closed{advice}")
    if_missing, name = cursor.skip("if", "not", "exists"), cursor.table_name()
    if name is None:
        raise QueryError(f"a stored {what} cannot be in another schema or database")
    columns = cursor.group() if cursor.word == "(" else ""
    layout = _layout(cursor) if cursor.skip("with", "(") else Layout()
    query = cursor.until() if cursor.skip("as") else ""
    ending = [cursor.tokens.word(cursor.position - back) for back in (3, 2, 1)]
    if ending == ["with", "no", "data"]:
        query = f"FROM ({Tokens(query).text(0, -3)}) LIMIT 0"
    elif ending[1:] == ["with", "data"]:
        query = Tokens(query).text(0, -2)
    return Create(name, what == "view", replace, if_missing, columns, query, layout)


def _layout(cursor: Cursor) -> Layout:
    options, known = {}, [each.name for each in fields(Layout)]
    while not cursor.skip(")"):
        if (option := cursor.take().lower()) not in known:
            raise OptionError(f"CREATE TABLE has no option {option!r}. {suggest(option, known)}")
        value = cursor.take() if cursor.skip("=") else None
        if value is None or not (cursor.skip(",") or cursor.word == ")"):
            raise OptionError(f"write the option as {option} = 'value'")
        options[option] = value
    return Layout(**options)


def _drop(cursor: Cursor, _: str) -> Drop | None:
    if (what := cursor.take().lower()) not in ("table", "view"):
        return None
    if_exists, name = cursor.skip("if", "exists"), cursor.table_name()
    if cursor.word == ",":
        raise QueryError(f"DROP takes one {what} at a time")
    cursor.skip("restrict")
    return None if name is None else Drop(name, what == "view", if_exists)


def _alter(cursor: Cursor, _: str) -> Alter | None:
    if (what := cursor.take().lower()) not in ("table", "view"):
        return None
    if_exists, name = cursor.skip("if", "exists"), cursor.table_name()
    return None if name is None else Alter(name, what == "view", if_exists, Tokens(cursor.until()))


def _insert(cursor: Cursor, ctes: str) -> Insert | None:
    is_plain = cursor.skip("into") or not cursor.until("into")
    cursor.skip("into")
    name, columns = cursor.table_name(), []
    if cursor.skip("as"):
        cursor.take()
    by_name = cursor.skip("by", "name")
    cursor.skip("by", "position")
    if cursor.word == "(" and cursor.tokens.word(cursor.position + 2) in (",", ")"):
        columns = [token.value for token in Tokens(cursor.group())[::2]]
    query = cursor.until("returning", "conflict")
    return Insert(name, columns, by_name, ctes, query) if name is not None and is_plain else None


def _target(cursor: Cursor, *following: str) -> tuple[str | None, str, bool]:
    is_qualified, name = cursor.tokens.word(cursor.position + 1) == ".", cursor.table_name()
    has_alias = cursor.skip("as") or cursor.word not in ("", "where", "returning", *following)
    return name, cursor.take() if has_alias else name or "", is_qualified


def _delete(cursor: Cursor, ctes: str) -> Edit | None:
    cursor.skip("from")
    cursor.skip("table")
    name, alias, is_qualified = _target(cursor, "using")
    others = cursor.until("where", "returning") if cursor.skip("using") else ""
    where = cursor.until("returning") if cursor.skip("where") else ""
    return None if name is None else Edit(name, alias, is_qualified, ctes, others, where)


def _update(cursor: Cursor, ctes: str) -> Edit | None:
    (name, alias, is_qualified), assignments = _target(cursor, "set"), {}
    while cursor.skip("set") or cursor.skip(","):
        if cursor.word in ("", "from", "where", "returning"):  # a comma can follow the last one
            break
        column = cursor.take()
        if not cursor.skip("=") or column.lower() in map(str.lower, assignments):
            return None
        value = cursor.until(",", "from", "where", "returning")
        assignments[column] = "NULL" if value.lower() == "default" else value
    others = cursor.until("where", "returning") if cursor.skip("from") else ""
    where = cursor.until("returning") if cursor.skip("where") else ""
    if not (name and assignments):
        return None
    return Edit(name, alias, is_qualified, ctes, others, where, assignments)


def _copy(cursor: Cursor, _: str) -> CopyFrom | None:
    name = None if cursor.word == "(" else cursor.table_name()
    return CopyFrom(name, cursor.take()) if name is not None and cursor.skip("from") else None


_READERS = {"create": _create, "drop": _drop, "alter": _alter, "insert": _insert, "copy": _copy}
_READERS |= {"delete": _delete, "truncate": _delete, "update": _update}
