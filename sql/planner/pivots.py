"""Keeping the order of arrival for `first`, `last` and the like in a PIVOT's USING.

A PIVOT that finds its own columns has no parse tree, so this works on its tokens.
"""

from ..native.logical import HIDDEN
from .syntax import Syntax, built_in_name, column, sort_key, walk
from .ties import IN_ORDER
from .tokens import Tokens

_AFTER_USING = ("group", "order", "limit")


def settle(tokens: Tokens, syntax: Syntax) -> Tokens:
    for i in reversed(range(len(tokens))):
        if tokens.word(i) == "pivot":
            tokens = _settled(tokens, i, syntax) or tokens
    return tokens


def _settled(tokens: Tokens, first: int, syntax: Syntax) -> Tokens | None:
    """Its source numbers the rows for each such call, which then sorts by that number."""
    end = tokens.end_of_group(first)
    places = {tokens.word(i): i for i in reversed(tokens.outside_parentheses(first, end))}
    if "using" not in places:
        return None
    stop = min([end, *(places[word] for word in _AFTER_USING if word in places)])
    query = syntax.parse(f"SELECT {tokens.text(places['using'] + 1, stop)}")
    items, numbers = query["select_list"] if query else [], []
    for item in items:
        written = syntax.expression_text(item | {"alias": ""})
        for call in [node for node in walk(item, False) if built_in_name(node) in IN_ORDER]:
            if call["class"] == "FUNCTION" and not call["distinct"]:
                number, name = (
                    syntax.expression("row_number() OVER ()"),
                    f"{HIDDEN}number {len(numbers)}",
                )
                number.update(orders=list(call["order_bys"]["orders"]), alias=name)
                numbers.append(syntax.expression_text(number))
                call["order_bys"]["orders"].append(sort_key(column(name)))
                item["alias"] = item["alias"] or (written if len(items) > 1 else "")
    if not numbers:
        return None
    clauses = min(places.get("on", end), places["using"])
    source = f"(SELECT *, {', '.join(numbers)} FROM {tokens.text(first + 1, clauses)})"
    before, between = tokens.text(0, first + 1), tokens.text(clauses, places["using"] + 1)
    using = ", ".join(map(syntax.expression_text, items))
    return Tokens(f"{before} {source} {between} {using} {tokens.text(stop)}")
