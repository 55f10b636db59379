"""Numbers as price files spell them: $1,234.50, 1.234,5 or (3.25)."""

import polars as pl

from .cells import CELL, CellError, evaluate
from .options import setting

_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f'\u2019]"
_SIGN = "[-+\u2212]"
_CODE = r"^(0\d+|\d+E\d+)$"  # 007, or a CUSIP that would pass for a power of ten


def _pattern(point: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*[{group}]\d{{3}}|{_SPACE}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"
    money = rf"(?:{_CURRENCY}\s?)?{digits}(?:\s?{_CURRENCY})?"
    signed = rf"{_SIGN}?{money}|{_CURRENCY}\s?{_SIGN}{digits}|{_CURRENCY}?\({money}\)|{money}-"
    return rf"(?i:^(?:{signed}|[-+]?inf(?:inity)?)$)"


_BY_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}
NUMBER = "|".join(_BY_MARK.values())


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark shown by most of the values that can be read only one way."""
    point, comma = (cells.str.contains(pattern).sum() for pattern in _BY_MARK.values())
    return None if point == comma else "." if point > comma else ","


def plain_integers(cells: pl.Series) -> pl.Series | None:
    """The quick way for a column of nothing but digits, with no leading zeros."""
    padded = CELL.str.starts_with("0") & (CELL.str.len_bytes() > 1)
    values = evaluate(cells, pl.when(~padded).then(CELL.cast(pl.Int64, strict=False)))
    return values if values.null_count() == cells.null_count() else None


def to_numbers(cells: pl.Series, mark: str | None, separator: str) -> pl.Series | None:
    """Tidy cells as integers or floats, or None for codes, which a number would alter."""
    if cells.str.contains(_CODE).any() and not cells.str.contains(r"[.,]\d").any():
        return None
    mark = mark or decimal_mark(cells)
    # 1.234 is in doubt only beside semicolons, which go with decimal commas.
    doubt = r"\d[.,]\d" if separator == ";" else r"\d,\d"
    if mark is None and (unsure := cells.str.contains(doubt) & cells.str.contains(NUMBER)).any():
        fix = f"Pass decimal=',' or {setting('decimal', '.')}."
        raise CellError(unsure, f"may have a decimal mark or a thousands mark. {fix}")
    mark, group = (",", ".") if mark == "," else (".", ",")
    if (wrong := ~evaluate(cells, CELL.str.contains(_BY_MARK[mark]))).any():
        value = cells.filter(wrong).head(1)
        if value.str.contains(NUMBER).item():
            fix = f"If it is {group!r}, pass {setting('decimal', group)}."
            raise CellError(wrong, f"is not a number when the decimal mark is {mark!r}. {fix}")
        blank, text = setting("missing", value.item()[:40]), setting("text_columns", cells.name)
        raise CellError(wrong, f"is not a number. Correct it, or pass {blank} or {text}.")
    currency = cells.str.extract(_CURRENCY, 0)
    as_text = f"Pass {setting('text_columns', cells.name)} to keep the column as text."
    if (other := currency != currency.forward_fill().shift()).any():
        raise CellError(other, f"is in another currency than the values above it. {as_text}")
    bare = CELL.str.replace_all(rf"{_CURRENCY}|{_SPACE}|[{group})]", "")
    bare = bare.str.replace("^[(\u2212]", "-").str.replace("^(.*)-$", "-$1")
    text = evaluate(cells, bare.str.replace(",", ".", literal=True))
    whole = text.str.contains(r"^[-+]?\d+$")
    if whole.all() and not currency.count():
        integers = text.cast(pl.Int64, strict=False)
        return integers if integers.null_count() == text.null_count() else None
    floats = text.cast(pl.Float64, strict=False)
    exact = floats.cast(pl.Int128, strict=False) == text.cast(pl.Int128, strict=False)
    if (lost := (whole & ~exact) | (floats.is_null() & text.is_not_null())).any():
        raise CellError(lost, f"does not fit a column of floats exactly. {as_text}")
    return floats
