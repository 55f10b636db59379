"""Numbers as price files spell them: $1,234.50, 1.234,5, (3.25), 1.2M or 3.5%."""

import polars as pl

from .cells import CELL, CellError, evaluate, mostly, tidy
from .options import DecimalMark, setting

_CURRENCY = r"(?:(?:US|R|C|CA|A|AU|HK|NZ|S|MX|NT)?\$|[€£¥￥₹₽₩₺₪]|zł|(?-i:kr|CHF|EUR|USD|GBP|JPY))"
_SPACE = "[ \u00a0\u202f'\u2019]"
_SIGN = "[-+\u2212]"
_POWERS = {"%": -2, "k": 3, "tsd": 3, "m": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9, "md": 9}
_POWERS |= {"t": 12, "万": 4, "萬": 4, "亿": 8, "億": 8}
_SUFFIX = rf"{_SPACE}?({'|'.join(sorted(_POWERS, key=len, reverse=True))})\.?"
_FAILED_FORMULA = r"^#[A-Z/0]+[!?]$"


def _pattern(point: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*[{group}]\d{{3}}|{_SPACE}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"
    digits = rf"(?:{digits}|(?:{whole}|{whole}?[{point}]\d+){_SUFFIX})"
    money = rf"(?:{_CURRENCY}\s?)?{digits}(?:\s?{_CURRENCY})?"
    signed = rf"{_SIGN}?{money}|{_CURRENCY}\s?{_SIGN}{digits}|{_CURRENCY}?\({money}\)|{money}-"
    return rf"(?i:^(?:{signed}|[-+]?inf(?:inity)?)$)"


_BY_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}
NUMBER = "|".join(_BY_MARK.values())


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark shown by most of the values that can be read only one way."""
    point, comma = (cells.str.contains(pattern).sum() for pattern in _BY_MARK.values())
    return None if point == comma else "." if point > comma else ","


def are_numbers(sample: pl.Series) -> bool:
    """1M, 3M and 6M alone are tenors or intervals; 1.2M or 500K beside them make them numbers."""
    numbers = sample.filter(sample.str.contains(NUMBER))
    tenors = numbers.str.contains(r"(?i)^\d+ ?[mbt]$").all()
    failed = len(sample) > 0 and sample.str.contains(_FAILED_FORMULA).all()
    return failed or (not tenors and mostly(sample, NUMBER))


def are_codes(cells: pl.Series) -> pl.Series:
    """007, a CUSIP that would pass for a power of ten, or an integer beyond 64 bits."""
    long = CELL.str.contains(r"^[-+]?\d{19,}$") & CELL.cast(pl.Int64, strict=False).is_null()
    return evaluate(cells, CELL.str.contains(r"^(0\d+|\d+E\d+)$") | long)


def plain_integers(cells: pl.Series) -> pl.Series | None:
    """The quick way for a column of nothing but digits, with no leading zeros."""
    if len(cells) > 1000 and plain_integers(cells.head(1000)) is None:
        return None
    padded = CELL.str.starts_with("0") & (CELL.str.len_bytes() > 1)
    values = evaluate(cells, pl.when(~padded).then(CELL.cast(pl.Int64, strict=False)))
    return values if values.null_count() == cells.null_count() else None


def plain_floats(cells: pl.Series) -> pl.Series | None:
    """The quick way for a column of nothing but 1.5 and marks of missing values."""
    head = cells.head(1000)
    if not head.filter(head.cast(pl.Float64, strict=False).is_not_null()).str.contains(r"\.").any():
        return None
    number = CELL.cast(pl.Float64, strict=False)
    values = evaluate(cells, pl.when(number.abs() < 2**53).then(number))
    return None if tidy(cells.filter(values.is_null()), None).count() else values


class Numbers:
    """Reads one column, part by part, as integers or floats."""

    def __init__(self, name: str, notes: list[str]) -> None:
        self._name, self._notes = name, notes
        self._as_text = f"Pass {setting('text_columns', name)} to keep the column as text."
        self._currency: str | None = None
        self._percent: bool | None = None
        self.fractional = False

    def plain(self, values: pl.Series) -> pl.Series:
        """Take in numbers that were read in a quicker way."""
        self.fractional |= values.dtype.is_float()
        if self._percent is not False:
            self._check_percent(values.is_null(), (values != 0).fill_null(False))
        return values

    def read(self, cells: pl.Series, mark: str | None, doubts_points: bool) -> pl.Series:
        """`cells` are tidy."""
        group = self._check_marks(cells, mark, doubts_points)
        bare = CELL.str.replace_all(rf"(?i){_CURRENCY}|{_SPACE}|[{group})]", "")
        bare = bare.str.replace("^[(\u2212]", "-").str.replace("^(.*)-$", "-$1")
        text = evaluate(cells, bare.str.replace(",", ".", literal=True))
        priced = self._check_currency(cells)
        text = self._expanded(text)
        whole = text.str.contains(r"^[-+]?\d+$")
        if whole.all() and not priced:
            integers = text.cast(pl.Int64, strict=False)
            if integers.null_count() == text.null_count():
                return integers
        floats = text.cast(pl.Float64, strict=False)
        exact = floats.cast(pl.Int128, strict=False).eq_missing(text.cast(pl.Int128, strict=False))
        if (lost := (whole & ~exact) | (floats.is_null() & text.is_not_null())).any():
            raise CellError(lost, f"does not fit a column of floats exactly. {self._as_text}")
        self.fractional = True
        return floats

    def _check_marks(self, cells: pl.Series, mark: str | None, doubts_points: bool) -> str:
        """Hold every value to the decimal mark, and give the thousands mark."""
        doubt = r"\d[.,]\d" if doubts_points else r"\d,\d"
        if not mark and (unsure := cells.str.contains(doubt) & cells.str.contains(NUMBER)).any():
            fix = f"Pass decimal=',' or {setting('decimal', '.')}."
            raise CellError(unsure, f"may have a decimal mark or a thousands mark. {fix}")
        if not mark and cells.str.contains(r"\d\.\d").any():
            self._notes.append(DecimalMark.POINT_ASSUMED)
        mark, group = (",", ".") if mark == "," else (".", ",")
        if (wrong := ~evaluate(cells, CELL.str.contains(_BY_MARK[mark]))).any():
            value = cells.filter(wrong).head(1)
            if value.str.contains(NUMBER).item():
                fix = f"If it is {group!r}, pass {setting('decimal', group)}."
                raise CellError(wrong, f"is not a number when the decimal mark is {mark!r}. {fix}")
            blank, text = setting("missing", value.item()[:40]), setting("text_columns", self._name)
            raise CellError(wrong, f"is not a number. Correct it, or pass {blank} or {text}.")
        return group

    def _check_currency(self, cells: pl.Series) -> bool:
        currency = evaluate(cells, CELL.str.extract(f"(?i){_CURRENCY}", 0))
        if not currency.count():
            return False
        self._currency = self._currency or currency.drop_nulls()[0]
        if (other := currency != self._currency).any():
            raise CellError(other, f"is in another currency than those above it. {self._as_text}")
        self._notes.append(f"Amounts in {self._currency} are stored without that sign.")
        return True

    def _check_percent(self, percent: pl.Series, counted: pl.Series) -> None:
        """Beside 3.5%, 3.6 may be either. Zeros do not count, since they are the same in both."""
        if counted.any():
            if self._percent is None:
                self._percent = bool(percent.filter(counted)[0])
            if (other := counted & (percent != self._percent)).any():
                raise CellError(other, f"mixes percentages with other numbers. {self._as_text}")

    def _expanded(self, text: pl.Series) -> pl.Series:
        """1.2M as 1.2e6, which parses to the nearest float, as a product might not."""
        suffix = CELL.str.extract(rf"(?i)\d{_SUFFIX}$").str.to_lowercase()
        power = evaluate(text, suffix.replace_strict(_POWERS, default=None))
        percent = (power == -2).fill_null(False)
        self._check_percent(percent, text.str.contains("[1-9]").fill_null(False))
        if not power.count():
            return text
        if percent.any():
            self._notes.append(f"Percentages in {self._name!r} are fractions: 3.5% is 0.035.")
        if (power > 0).any():
            self._notes.append(f"Suffixes in {self._name!r} are expanded: 1.2M is 1200000.")
        return text.str.replace(rf"(?i){_SUFFIX}$", "") + ("e" + power.cast(pl.String)).fill_null(
            ""
        )
