"""A statement as tokens, for what DuckDB's parse tree does not cover."""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import duckdb

from ..native.scan import is_default_schema

_COMMENT: object = duckdb.token_type.comment
_PLAIN_STRING = re.compile(r"'[^']*'").fullmatch
_OTHER_STRING = re.compile(r"(\$\w*\$)(.*)\1|[eE]'([^\\']*)'", re.DOTALL).fullmatch
_STARTS_A_QUERY = {"select", "from", "with", "(", "values", "pivot", "unpivot", "table"}
_BEFORE_A_TABLE = {"from", "join", "using", "table", "copy", ",", "(", "[", ".", ":"}
_BEFORE_A_TABLE |= {"pivot", "pivot_wider", "unpivot", "pivot_longer"}
_BEFORE_A_TABLE |= {"describe", "desc", "show", "summarize"}


class Token(NamedTuple):
    text: str
    # In bytes of UTF-8, as DuckDB counts.
    start: int
    # For comparing with keywords and punctuation.
    word: str

    @property
    def value(self) -> str:
        """A name or a string without its quotes."""
        text, quote = self.text, self.text[:1]
        if quote in "'\"":
            return text[1:-1].replace(2 * quote, quote)
        if text[-1] in "'$" and (found := _OTHER_STRING(text)):
            return found[2] if found[1] else found[3]
        return text


class Tokens(list[Token]):
    """Those of one statement, without comments and its closing semicolon."""

    def __init__(self, sql: str) -> None:
        self._sql = sql.encode()
        found = [*duckdb.tokenize(sql), (len(self._sql), None)]
        for (start, kind), (stop, _) in pairwise(found):
            if kind != _COMMENT:
                text = self._sql[start:stop].decode().rstrip()
                self.append(Token(text, start, text.lower()))
        while self and self[-1].text == ";":
            self.pop()

    def word(self, position: int) -> str:
        return self[position].word if 0 <= position < len(self) else ""

    def starts_query(self, position: int) -> bool:
        return self.word(position) in _STARTS_A_QUERY

    @cached_property
    def is_query(self) -> bool:
        """Whether it only gives rows. A WITH clause can also stand before a change."""
        if self.word(0) != "with":
            return self.starts_query(0)
        (cursor := Cursor(self)).ctes()
        return cursor.word not in ("insert", "update", "delete", "merge")

    @cached_property
    def shape(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Its tokens with each plain string left blank, and the values of those."""
        texts = [token.text for token in self]
        strings = []
        for place, text in enumerate(texts):
            if not text.endswith(("'", "$")):
                continue
            # The value of E'a', $$a$$ or 'a' 'b' could be taken for that of a plain one.
            if (text[0] != "'" and text != "$") or (text[0] == "'" and not texts[place - 1]):
                return tuple(token.text for token in self), ()
            if _PLAIN_STRING(text):
                strings.append(text[1:-1])
                texts[place] = ""
        return tuple(texts), tuple(strings)

    def text(self, first: int = 0, stop: int | None = None) -> str:
        """The statement from token `first` up to token `stop`."""
        if not (places := range(len(self))[first:stop]):
            return ""
        last = self[places[-1]]
        return self._sql[self[places[0]].start : last.start].decode() + last.text

    def end_of_group(self, position: int) -> int:
        """The `)` that closes the parentheses around `position`, or the end."""
        depth = 0
        for i in range(position, len(self)):
            depth += (self[i].text == "(") - (self[i].text == ")")
            if depth < 0:
                return i
        return len(self)

    def outside_parentheses(self, first: int, stop: int) -> list[int]:
        places = []
        while first < stop:
            places.append(first)
            first = self.end_of_group(first + 1) + 1 if self[first].text == "(" else first + 1
        return places

    @cached_property
    def possible_tables(self) -> list[str]:
        """Each name that stands where a table can. A string can be a table function's argument."""
        names = []
        for i, (before, token) in enumerate(pairwise(self)):
            if before.word in _BEFORE_A_TABLE:
                is_sql = token.text.endswith(("'", "$")) and self.word(i - 1) == "query"
                names += Tokens(token.value).possible_tables if is_sql else [token.value]
        return list(dict.fromkeys(names))

    def with_numbered_parameters(self) -> "Tokens":
        """`?` counts from the start of its statement, so a part of one cannot be parsed alone."""
        if not any(token.text == "?" for token in self):
            return self
        marks, highest = [], 0
        for i, token in enumerate(self):
            if token.text in ("?", "$") and (number := self.word(i + 1)).isdecimal():
                highest = max(highest, int(number))
                marks.append((token.start, "$"))
            elif token.text == "?":
                highest += 1
                marks.append((token.start, f"${highest} "))
        sql = self._sql
        for start, mark in reversed(marks):
            sql = sql[:start] + mark.encode() + sql[start + 1 :]
        return Tokens(sql.decode())


class Cursor:
    """Reads a statement from left to right."""

    def __init__(self, tokens: Tokens, position: int = 0) -> None:
        self.tokens, self.position = tokens, position

    @property
    def word(self) -> str:
        return self.tokens.word(self.position)

    def skip(self, *words: str) -> bool:
        found = all(self.tokens.word(self.position + i) == word for i, word in enumerate(words))
        self.position += len(words) if found else 0
        return found

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1].value if self.position <= len(self.tokens) else ""

    def table_name(self) -> str | None:
        """None if the name is in another schema or database."""
        parts = [self.take()]
        while self.skip("."):
            parts.append(self.take())
        return parts[-1] if is_default_schema(parts[:-1]) else None

    def group(self) -> str:
        """The text within the parentheses that open here."""
        first = self.position + 1
        self.position = self.tokens.end_of_group(first) + 1
        return self.tokens.text(first, self.position - 1)

    def ctes(self) -> str:
        """The text of any WITH clause that starts here.

        Its end is found by its parentheses, since `delete` and the like can also be names.
        """
        first, has_more = self.position, self.word == "with"
        while has_more:
            self.until("as")
            while self.word not in ("(", ""):
                self.take()
            self.group()
            has_more = self.skip(",") and self._starts_cte()
        return self.tokens.text(first, self.position)

    def _starts_cte(self) -> bool:
        """A comma can also follow the last one."""
        after, is_query = (
            self.tokens.word(self.position + 1),
            self.tokens.starts_query(self.position),
        )
        return after == "as" or (after in ("(", "using") and not is_query)

    def until(self, *words: str) -> str:
        """The text up to the first of those words that no brackets enclose, or to the end."""
        first, depth = self.position, 0
        while self.word and (depth or not self._ends_clause(words)):
            depth += (self.word in ("(", "[", "{")) - (self.word in (")", "]", "}"))
            self.position += 1
        return self.tokens.text(first, self.position)

    def _ends_clause(self, words: tuple[str, ...]) -> bool:
        before = self.tokens.word(self.position - 1)
        if self.word == "conflict":  # a join can also be ON a column of that name
            after = self.tokens.word(self.position + 1)
            return self.word in words and before == "on" and after in ("(", "do", "on")
        return self.word in words and before not in ("distinct", ".", "as", "$")
