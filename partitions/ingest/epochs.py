"""Times written as numbers: since 1970, or in Excel's days."""

import polars as pl

from .cells import CELL, CellError, evaluate
from .options import setting

UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# 1980 to 2100, in seconds. No number is within these years in two units.
_FIRST, _LAST = 315_532_800, 4_102_444_800
_EXCEL_1970 = 25_569


def _plausible(numbers: pl.Series, unit: str) -> pl.Series:
    ticks = 10**9 // _NANOSECONDS[unit]
    return numbers.is_between(_FIRST * ticks, _LAST * ticks)


def unit_of(numbers: pl.Series) -> str | None:
    """The unit in which the first plausible one of `numbers` is a date of our time."""
    whole = numbers.cast(pl.Int64, strict=False)
    if not (whole >= _FIRST).any():
        return None
    firsts = {unit: _plausible(whole, unit).arg_true().first() for unit in UNITS}
    rows = {unit: row for unit, row in firsts.items() if isinstance(row, int)}
    return min(rows, key=lambda unit: rows[unit]) if rows else None


def check_unit(numbers: pl.Series, unit: str) -> None:
    """Hold every value to a unit that was inferred: some exports change theirs midway."""
    if (wrong := ~_plausible(numbers.cast(pl.Int64, strict=False).fill_null(0), unit)).any():
        fix = f"Pass {setting('epoch', unit)} if it is one, or 'none' to keep integers."
        raise CellError(
            wrong, f"is not a time of 1980 to 2099 in {UNITS[unit]}, as others are. {fix}"
        )


def from_epoch(numbers: pl.Series, unit: str) -> pl.Series:
    """Integers, or decimals with nine places, as timestamps."""
    if unit == "excel":  # a double holds no more than milliseconds of a day's fraction
        days = CELL.cast(pl.Float64)
        ticks = ((days - _EXCEL_1970) * 86_400_000).round().cast(pl.Int64, strict=False) * 1000
        times = pl.when(days.is_between(61, 2_958_465)).then(ticks).cast(pl.Datetime("us"))
    elif numbers.dtype.is_integer():
        scale = max(_NANOSECONDS[unit] // 1000, 1)
        times = CELL.cast(pl.Int64) * scale
        if unit != "ns":
            times = pl.when(CELL.abs() < 253_402_300_800 * 10**6 // scale).then(times)
        times = times.cast(pl.Datetime("ns" if unit == "ns" else "us", "UTC"))
    else:
        exact = CELL.to_physical() // (10**9 // _NANOSECONDS[unit])
        times = exact.cast(pl.Int64, strict=False).cast(pl.Datetime("ns", "UTC"))
    values = evaluate(numbers, times)
    if values.has_nulls():
        raise CellError(values.is_null(), f"is not a time with {setting('epoch', unit)}.")
    return values
