"""What reading numbers and reading times have in common."""

import polars as pl

from ...engine.errors import DataError

MISSING = ["", ".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "\\n"]
MISSING += ["nd", "n.d.", "n/d", "#nv", "#n/d", "k.a.", "nat", "<na>", "\u2013", "\u2014"]
CELL = pl.col("cell")


class CellError(Exception):
    """A value cannot be read. Whoever knows the file adds its name, the line and the column."""

    def __init__(self, wrong: pl.Series, reason: str) -> None:
        super().__init__(reason)
        self.row: int = wrong.arg_true()[0]

    def at(self, place: str, cells: pl.Series) -> DataError:
        cell = "" if cells[self.row] is None else str(cells[self.row])
        value = repr(cell[:40]) if cell else "an empty value"
        return DataError(f"{place}, column {cells.name!r}: {value} {self}")


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression of CELL on every core; the methods of a Series use one."""
    frame = cells.to_frame("cell").lazy().select(expression).collect(engine="streaming")
    return frame.to_series().alias(cells.name)


def tidy(cells: pl.Series, missing: str | None) -> pl.Series:
    """Without padding, and with null for each mark of a missing value."""
    text = CELL.str.strip_chars()
    marks = [*MISSING, (missing or "").strip().lower()]
    absent = text.str.to_lowercase().is_in(marks)
    if missing:  # -999 is also written -999.0
        number = pl.lit(marks[-1]).cast(pl.Float64, strict=False)
        absent |= (text.cast(pl.Float64, strict=False) == number).fill_null(False)
    return evaluate(cells, pl.when(~absent).then(text))


def mostly(cells: pl.Series, pattern: str) -> bool:
    """Whether at least half of the values match, which makes the others mistakes."""
    return 0 < 2 * evaluate(cells, CELL.str.contains(pattern).sum()).item() >= cells.count()
