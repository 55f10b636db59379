"""What of an expression's literals can decide its type, so that DuckDB is asked once for all."""

import re
from bisect import bisect_left

from ..syntax import Node
from .trees import columns_in, rebuilt

_COMPARING = {"COMPARE_IN", "COMPARE_NOT_IN", "COMPARE_BETWEEN"}
_ARITHMETIC = {"+", "-", "*", "/"}
# The bits of each type of integer, signed and not. A literal takes any type that it fits.
_BITS = (7, 8, 15, 16, 31, 32, 63, 64, 127, 128)
_INTEGER, _DECIMAL = re.compile(r"-?\d{1,40}", re.ASCII), re.compile(r"-?\d*\.\d*", re.ASCII)


def with_like_literals(expression: Node) -> Node:
    """The same for all that differ only in what a column is compared or reckoned with.

    Other constants stay, since one such as that of `round(x, 2)` can be a part of the type.
    """
    return rebuilt(expression, _operation)


def _operation(node: Node) -> Node | None:
    compares = node["class"] == "COMPARISON" or node["type"] in _COMPARING
    reckons = node.get("is_operator") and node["function_name"] in _ARITHMETIC
    if not ((compares or reckons) and columns_in(node)):
        return None

    def operand(part: Node) -> Node | None:
        if part is node:
            return None
        if part["class"] != "CONSTANT":
            return with_like_literals(part)
        return part | {"literal": _like(part["literal"], compares)}

    return rebuilt(node, operand)


def _like(literal: Node, is_compared: bool) -> Node:
    kind, text = literal["kind"], literal.get("text", "")
    if kind == "INTEGER" and _INTEGER.fullmatch(text):
        number = int(text)
        bits = bisect_left(_BITS, max(number, ~number).bit_length())
        return {"kind": kind, "like": [number < 0, len(text), bits]}
    if kind == "NUMERIC" and _DECIMAL.fullmatch(text):
        return {"kind": kind, "like": re.sub("[1-9]", "1", text)}
    return {"kind": kind} if kind == "STRING" and is_compared else literal
