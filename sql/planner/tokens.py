"""A statement as tokens, for what DuckDB's parse tree does not cover."""

from itertools import pairwise
from typing import NamedTuple

import duckdb

_COMMENT: object = duckdb.token_type.comment


class Token(NamedTuple):
    text: str
    # In bytes of UTF-8, as DuckDB counts.
    start: int

    @property
    def word(self) -> str:
        """For comparing with keywords and punctuation."""
        return self.text.lower()

    @property
    def value(self) -> str:
        """A name or a string without its quotes."""
        quote = self.text[:1]
        return self.text[1:-1].replace(2 * quote, quote) if quote in "'\"" else self.text


class Tokens(list[Token]):
    """Those of one statement, without comments and its closing semicolon."""

    def __init__(self, sql: str) -> None:
        self._sql = sql.encode()
        found = [*duckdb.tokenize(sql), (len(self._sql), None)]
        super().__init__(
            Token(self._sql[start:stop].decode().rstrip(), start)
            for (start, kind), (stop, _) in pairwise(found)
            if kind != _COMMENT
        )
        while self and self[-1].text == ";":
            self.pop()

    def word(self, position: int) -> str:
        return self[position].word if 0 <= position < len(self) else ""

    def text(self, first: int = 0, stop: int | None = None) -> str:
        """The statement from token `first` up to token `stop`."""
        tokens = self[first:stop]
        if not tokens:
            return ""
        return self._sql[tokens[0].start : tokens[-1].start].decode() + tokens[-1].text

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

    def with_numbered_parameters(self) -> "Tokens":
        """`?` counts from the start of its statement, so a part of one cannot be parsed alone."""
        marks = [token.start for token in self if token.text == "?"]
        if not marks or any(
            self.word(i + 1).isdigit() for i, t in enumerate(self) if t.text == "?"
        ):
            return self
        sql = self._sql
        for number, start in reversed(list(enumerate(marks, 1))):
            sql = sql[:start] + f"${number} ".encode() + sql[start + 1 :]
        return Tokens(sql.decode())
