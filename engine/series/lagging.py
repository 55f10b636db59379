"""Cutting a series into rows to learn from."""

from typing import Annotated

from ..options import Between
from ..rows import LagFunction


@LagFunction
def lagged(
    *, n: Annotated[int, Between(1, 500)], gap: Annotated[int, Between(0, 10**9)] = 1
) -> dict[str, int]:
    """The `n` values before each row, as a struct of `lag_1` to `lag_n` that a fit takes as it is.

    The newest lies `gap` rows back, so the row's own value is among them only if that is 0. Those
    before the first row are NULL, and a fit drops such rows. Python gets a data frame.

    Example:
        SELECT sym, fit_ridge(past, close) FROM (
            SELECT sym, close, lagged(close, n := 5) OVER (PARTITION BY sym ORDER BY date) AS past
            FROM daily
        ) GROUP BY sym
    """
    return {f"lag_{rows}": rows for rows in range(gap, gap + n)}
