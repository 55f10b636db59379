"""yfinance's layout: a column for each field of each ticker, named on two lines."""

import polars as pl

from .cells import MISSING

Stack = dict[str, dict[str, str]]  # each ticker's columns, by field
_FIELDS = {"open", "high", "low", "close", "adj close", "volume"}
_LEVELS = ("", "Ticker", "Symbols", "Price", "Attributes")


def stacked_header(rows: list[list[str]]) -> tuple[int, list[str], Stack] | None:
    """If the first `rows` are such a header: how many, the names they give, and the stack."""
    if len(rows) < 2:
        return None
    first, second, third = ([cell.strip() for cell in row] for row in [*rows, [""]][:3])
    labelled = third[0][:1].isalpha() and not any(third[1:])  # else saved after reset_index
    if second[0] not in (_LEVELS if labelled else [""]) or not (labelled or first[0]):
        return None
    fields, tickers = first[1:], second[1:]
    if first[0] in ("Ticker", "Symbols") or _FIELDS & {cell.casefold() for cell in tickers}:
        fields, tickers = tickers, fields
    if not _FIELDS & {cell.casefold() for cell in fields} or len(fields) != len(tickers):
        return None
    pairs = list(zip(tickers, fields, strict=True))
    while pairs and pairs[-1] == ("", ""):
        pairs.pop()
    grid = len(set(pairs)) == len(pairs) == len({t for t, _ in pairs}) * len({f for _, f in pairs})
    if not grid or not all(map(all, pairs)):
        return None
    if not second[0] and any(t.lower() in MISSING or not t.isupper() for t, _ in pairs):
        return None  # a row of data with no first value
    stack: Stack = {}
    for ticker, field in pairs:
        stack.setdefault(ticker, {})[field] = f"{field} of {ticker}"
    names = [third[0] if labelled else first[0], *(stack[ticker][field] for ticker, field in pairs)]
    return 2 + labelled, names, stack


def unstack(frame: pl.DataFrame, stack: Stack, key: str) -> pl.DataFrame:
    """A row for each ticker at each time at which it has a value."""
    fields, frames = list(next(iter(stack.values()))), []
    for ticker, names in stack.items():
        values = [frame[names[field]].alias(field) for field in fields]
        rows = frame.select(pl.first(), pl.repeat(ticker, pl.len()).alias(key)).hstack(values)
        if len(stack) > 1:
            rows = rows.filter(pl.any_horizontal(each.is_not_null() for each in values))
        frames.append(rows)
    return pl.concat(frames, how="vertical_relaxed")
