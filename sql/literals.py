"""Writing the parameters of filters as literals, which the planner understands without DuckDB."""

import datetime as dt
import math
from typing import Any

from .planner.syntax import literal
from .planner.tokens import Tokens

# In any other, an expression's text can become a column's name.
_NAMELESS = {"with", "from", "where"}
_CLAUSES = _NAMELESS | {"select", "group", "having", "qualify", "window", "order", "limit"}
_CLAUSES |= {"offset", "values", "returning", "pivot", "pivot_wider", "unpivot", "pivot_longer"}
_COMPARING = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "between", "and"}
_AFTER_AN_OPERAND = {"", ")", ",", "::", "and", "or", *_CLAUSES}


def with_literals(tokens: Tokens, parameters: Any) -> Tokens | None:
    """If every parameter is a plain value that a WHERE compares something with."""
    if not isinstance(parameters, dict):
        return None
    values = {str(name).lower(): _literal(value) for name, value in parameters.items()}
    if None in values.values():
        return None
    parts, copied = [], 0
    # For each open parenthesis: the clause that it has come to, and whether it is a list of IN.
    clauses, are_lists = [""], [False]
    for i, token in enumerate(tokens):
        if (word := token.word) == "(":
            clauses.append(clauses[-1])
            are_lists.append(tokens.word(i - 1) == "in")
        elif word == ")" and clauses[1:]:
            del clauses[-1], are_lists[-1]
        elif word in _CLAUSES and tokens.word(i - 1) not in ("distinct", ".", "as", "$"):
            clauses[-1], are_lists[-1] = word, False
        elif word[:1] in ("$", "?"):
            name, after = (word[1:], i + 1) if word[1:] else (tokens.word(i + 1), i + 2)
            before = tokens.word(i - 1)
            is_operand = before in _COMPARING or (are_lists[-1] and before in ("(", ","))
            is_in_filter = clauses[-1] == "where" and _NAMELESS.issuperset(clauses)
            is_whole = tokens.word(after) in _AFTER_AN_OPERAND
            if not (is_operand and is_in_filter and is_whole and name in values):
                return None
            parts += [tokens.text(copied, i), values[name]]
            copied = after
    return Tokens(" ".join([*parts, tokens.text(copied)]))


def _literal(value: Any) -> str | None:
    kind = type(value)
    if kind is str:
        return literal(value) if value.isprintable() else None
    if kind is dt.date and dt.date.min < value < dt.date.max:  # the ends stand for infinity
        return f"DATE '{value}'"
    if kind is dt.datetime and value.tzinfo is None and dt.MINYEAR < value.year < dt.MAXYEAR:
        digits = "milliseconds" if value.microsecond % 1000 == 0 else "microseconds"
        return f"TIMESTAMP '{value.isoformat(' ', digits)}'"
    if kind is int and abs(value) < 2**63:
        return f"({value})"
    if kind is float and math.isfinite(value):  # only an exponent makes it a DOUBLE
        return f"({value!r}{'' if 'e' in repr(value) else 'e0'})"
    return None
