"""What can stand at the cursor."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from ...engine.errors import Error
from ...engine.text import one_line
from ...sql.native.logical import quoted
from . import manual
from .dot_commands import DOT_COMMANDS, borrowed
from .names import FIRST_WORDS, Names, duckdb_functions, in_sql, keywords
from .scripts import Word, pieces, words

_BEFORE_A_TABLE = {"from", "join", "into", "update", "table", "view", "truncate", "describe"}
_BEFORE_A_TABLE |= {"summarize", "pivot", "unpivot", "copy"}
_CLAUSES = {"select", "where", "group", "order", "having", "qualify", "window", "limit", "set"}
_CLAUSES |= {"values", "with", *_BEFORE_A_TABLE}
_IN_A_NAME = re.compile(r"\w*$")


class Offer(NamedTuple):
    name: str
    text: str
    about: str


class SqlCompleter(Completer):
    def __init__(self, names: Callable[[], Names]) -> None:
        self._names = names

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        try:
            yield from self._completions(document, complete_event)
        except Error:  # such as of a damaged catalog, which the next statement will report
            return

    def _completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        found = list(pieces(before := document.text_before_cursor))
        if found and found[-1].is_command and found[-1].line == before.count("\n"):
            yield from self._in_command(document.current_line_before_cursor.lstrip(), event)
            return
        # Dot commands are no SQL, and a quote in one would swallow what follows.
        skipped = max((piece.line + 1 for piece in found if piece.is_command), default=0)
        before = "\n".join(before.split("\n")[skipped:])
        if (typed := _typed(before)) is None:
            return
        before, after = before[: len(before) - len(typed)], document.text_after_cursor
        prefix, is_quoted = Word(typed, 0, "identifier").name, typed.startswith('"')
        place = _Place(
            self._names(), before, re.sub(r'^\w*"?' if is_quoted else r"^\w*", "", after)
        )
        offers = place.offers(prefix)
        if is_quoted:
            is_closed = after.startswith('"')
            names = [each for each in offers if each.text == in_sql(each.name)]
            offers = [o._replace(text=quoted(o.name)[: -1 if is_closed else None]) for o in names]
        yield from _starting(prefix, len(typed), offers)

    def _in_command(self, line: str, event: CompleteEvent) -> Iterator[Completion]:
        commands = DOT_COMMANDS | borrowed()
        *earlier, typed = re.split(r"\s+", line)
        if not earlier:
            offers = [Offer(name, name, each.summary) for name, each in commands.items()]
            yield from _starting(typed, len(typed), offers)
            return
        if (command := DOT_COMMANDS.get(earlier[0])) is None:
            wanted = "FILE" if earlier[0] == ".load" and len(earlier) > 1 else "TABLE"
        else:
            wanted = "".join(command.usage.split()[len(earlier) - 1 :][:1]).strip("[]")
        if typed.startswith("-") and (other := borrowed().get(earlier[0])):
            offers = [Offer(a.names[0], a.names[0], a.settings["help"]) for a in other.arguments]
        elif wanted == "FILE":
            for path in PathCompleter(expanduser=True).get_completions(Document(typed), event):
                yield Completion(_escaped(path.text), display=one_line(path.display_text))
            return
        elif wanted == "TABLE":
            offers = [Offer(n, _escaped(n), kind) for n, kind in self._names().tables.items()]
        elif wanted == "NAME":
            known = manual.summaries() | {row[0]: row[3] for row in duckdb_functions()}
            known |= {name: each.summary for name, each in commands.items()}
            offers = [Offer(name, name, about) for name, about in known.items()]
        else:
            offers = [Offer(each, each, "") for each in wanted.split("|") if each.islower()]
        yield from _starting(typed, len(typed), offers)


def _escaped(word: str) -> str:
    """For a dot command, which ends with its line."""
    return "" if "\n" in word else re.sub(r"""[\s'"\\;]""", r"\\\g<0>", word)


def _starting(prefix: str, replaced: int, offers: Iterable[Offer]) -> Iterator[Completion]:
    seen = {""}
    for name, text, about in offers:
        if name.lower().startswith(prefix.lower()) and text.lower() not in seen:
            seen.add(text.lower())
            yield Completion(text, -replaced, one_line(text), one_line(about.split("\n")[0]))


def _typed(before: str) -> str | None:
    """The start of a name that ends at the cursor, or None within a string or a comment."""
    last = words(f"{before}x")[-1]
    if last.text.startswith('"'):
        return before[last.start :]
    found = _IN_A_NAME.search(before[last.start :])
    return found[0] if found and last.is_name else None


class _Place:
    """The statement around the cursor. It is unfinished, so only its words can be read."""

    def __init__(self, names: Names, before: str, after: str) -> None:
        self._names = names
        earlier, later = ([w for w in words(t) if w.kind != "comment"] for t in (before, after))
        first = max((i + 1 for i, word in enumerate(earlier) if word.text == ";"), default=0)
        last = next((i for i, word in enumerate(later) if word.text == ";"), len(later))
        self._at = len(earlier) - first
        self._words = [*earlier[first:], Word("", 0, "identifier"), *later[:last]]

    def _word(self, position: int) -> Word:
        is_there = 0 <= position < len(self._words)
        return self._words[position] if is_there else Word("", 0, "operator")

    def offers(self, prefix: str) -> list[Offer]:
        at, previous = self._at, self._word(self._at - 1)
        if previous.text == ".":
            return self._after_dot()
        if at == 0:
            return _keywords(FIRST_WORDS, prefix)
        if self._starts_source(at):
            tables = self._names.tables | dict.fromkeys(self._ctes(), "CTE")
            is_known = any(name.lower().startswith(prefix.lower()) for name in tables)
            return _named(tables) if is_known else _functions(of_tables=True)
        offers = []
        if previous.text == "," and (opening := self._opening(at)) is not None:
            options = manual.options_of(self._word(opening - 1).lower)
            offers += [Offer(name, f"{name} := ", about) for name, about in options.items()]
        sources = self._sources()
        offers += _named(self._columns(sources.values() if sources else self._names.tables))
        offers += _named(dict.fromkeys(self._aliases(), "alias"))
        if not prefix:
            return offers
        offers += _named({alias: table for alias, table in sources.items() if alias})
        reserved = _keywords(sorted(keywords(), key=lambda k: (not keywords()[k], k)), prefix)
        functions = _functions(of_tables=False)
        # After a value comes a keyword, and never a name.
        ends_value = previous.kind != "keyword" and (
            previous.kind != "operator" or previous.text == ")"
        )
        return reserved if ends_value else offers + functions + reserved

    def _after_dot(self) -> list[Offer]:
        owner, sources = self._word(self._at - 2), self._sources()
        if owner.text == ")" and (opening := self._opening(self._at - 2)) is not None:
            return _named(dict.fromkeys(manual.fields_of(self._word(opening - 1).lower), "field"))
        table = {alias.lower(): t for alias, t in sources.items()}.get(owner.name.lower())
        is_cte = (table or "").lower() in map(str.lower, self._ctes())
        if not is_cte and self._names.find(table or owner.name):
            return _named(self._names.columns(table or owner.name))
        if table is None:
            return []
        # A subquery's columns are among those that the statement reads or names.
        return _named(dict.fromkeys(self._aliases(), "alias") | self._columns(sources.values()))

    def _opening(self, position: int) -> int | None:
        """The bracket that is open before that word."""
        depth = 0
        for i in reversed(range(position)):
            depth += (self._word(i).text in (")", "]")) - (self._word(i).text in ("(", "["))
            if depth < 0:
                return i
        return None

    def _starts_source(self, position: int) -> bool:
        previous = self._word(position - 1)
        if previous.lower in _BEFORE_A_TABLE:
            opening = self._opening(position)
            caller = "" if opening is None else self._word(opening - 1).lower
            is_operator = self._word(position - 2).lower == "distinct" and self._word(
                position - 3
            ).lower in ("is", "not")
            return not is_operator and caller not in ("extract", "substring", "trim")
        if previous.text != ",":
            return False
        depth = 0
        for word in reversed(self._words[:position]):
            depth += (word.text in (")", "]")) - (word.text in ("(", "["))
            if depth < 0 or (depth == 0 and word.lower in _CLAUSES):
                return depth == 0 and word.lower in ("from", "join")
        return False

    def _sources(self) -> dict[str, str]:
        """The table of each alias. That of a subquery is empty."""
        found: dict[str, tuple[int, str]] = {}
        for i, word in enumerate(self._words):
            is_argument = self._word(i - 1).text in ("(", ",") and word.kind == "string_const"
            if is_argument and self._names.find(word.name):  # as window_join takes them
                found.setdefault(word.name, (i, word.name))
            if (
                i == self._at
                or not self._starts_source(i)
                or not (word.is_name or word.text == "(")
            ):
                continue
            table, after = word.name, i + 1
            if "(" in (word.text, self._word(i + 1).text) and not self._names.find(table):
                table, after = "", self._closing(i + (word.text != "(")) + 1
            alias = self._word(after + (self._word(after).lower == "as"))
            name = alias.name if alias.is_name and not keywords().get(alias.lower) else ""
            # Of two subqueries that use one alias, the nearer is likelier to be the cursor's.
            nearest = found.get(name or table)
            if nearest is None or abs(i - self._at) < abs(nearest[0] - self._at):
                found[name or table] = i, table
        return {alias: table for alias, (_, table) in found.items()}

    def _closing(self, opening: int) -> int:
        depth = 0
        for i in range(opening, len(self._words)):
            if not (depth := depth + (self._word(i).text == "(") - (self._word(i).text == ")")):
                return i
        return len(self._words)

    def _columns(self, tables: Iterable[str]) -> dict[str, str]:
        return {n: kind for table in tables for n, kind in self._names.columns(table).items()}

    def _ctes(self) -> list[str]:
        return [
            word.name
            for i, word in enumerate(self._words)
            if self._word(i - 1).lower in ("with", "recursive", ",")
            and (self._word(i + 1).lower, self._word(i + 2).text) == ("as", "(")
        ]

    def _aliases(self) -> list[str]:
        tables = self._sources()
        named = (w for i, w in enumerate(self._words) if self._word(i - 1).lower == "as")
        return [
            w.name
            for w in named
            if w.is_name and not keywords().get(w.lower) and w.name not in tables
        ]


def _named(kinds: dict[str, str]) -> list[Offer]:
    return [Offer(name, in_sql(name), kind) for name, kind in kinds.items() if name]


def _keywords(names: Iterable[str], prefix: str) -> list[Offer]:
    return [Offer(name, f"{name if prefix.islower() else name.upper()} ", "") for name in names]


def _functions(of_tables: bool) -> list[Offer]:
    """Ours come first."""
    ours = manual.summaries().items()
    found = [(n, about) for n, about in ours if (n in manual.TABLE_FUNCTIONS) == of_tables]
    found += [(r[0], r[3]) for r in duckdb_functions() if r[1].startswith("table") == of_tables]
    return [Offer(name, f"{name}(", about) for name, about in found]
