"""The confusion matrix, as rows and as text."""

import numpy as np
import polars as pl

from ...errors import DataError
from ...labels import Labels
from ...results import Like
from ...text import one_line
from .declaring import pair_function
from .tallies import Classes

_MOST_CLASSES = 1000
_UNDEFINED = "no row has both classes"


def _counts(
    actual: Labels, predicted: Labels, repeats: np.ndarray, owner: str
) -> tuple[pl.Series, np.ndarray]:
    """The classes, and the matrix with a last row and a last column of totals."""
    classes, of_actual, of_predicted = Classes.of(actual, predicted, owner)
    if len(classes) > _MOST_CLASSES:
        raise DataError(f"{owner} takes up to {_MOST_CLASSES:,} classes, not {len(classes):,}")
    size = len(classes) + 1
    cells = of_actual[actual.codes] * size + of_predicted[predicted.codes]
    counts = np.bincount(cells, repeats, size * size).astype(np.int64).reshape(size, size)
    counts[-1] = counts.sum(axis=0)
    counts[:, -1] = counts.sum(axis=1)
    if classes.dtype == actual.values.dtype:
        return classes, counts
    own = classes.cast(actual.values.dtype, strict=False)
    if not own.cast(classes.dtype).equals(classes):
        problem = f"the predicted classes do not fit the type of the actual ones, {own.dtype}"
        raise DataError(f"{owner}: {problem}")
    return own, counts


@pair_function([{"actual": Like("actual"), "predicted": Like("actual"), "count": int}], _UNDEFINED)
def confusion_matrix(actual: Labels, predicted: Labels, repeats: np.ndarray) -> pl.DataFrame:
    """How many rows have each pair of classes, in order. As in ROLLUP, NULL marks a total.

    Example:
        SELECT unnest(confusion_matrix(close > open, volume > 500), recursive := true) FROM daily
    """
    classes, counts = _counts(actual, predicted, repeats, "confusion_matrix")
    rows, columns = np.indices(counts.shape, np.uint32).reshape(2, -1)
    labels = classes.clone().append(pl.Series([None], dtype=classes.dtype))
    pairs = labels[rows].alias("actual"), labels[columns].alias("predicted")
    return pl.DataFrame([*pairs, pl.Series("count", counts.ravel())])


@pair_function(str, _UNDEFINED)
def confusion_table(actual: Labels, predicted: Labels, repeats: np.ndarray) -> str:
    """The confusion matrix as text: a row for each actual class, a column for each predicted one.

    Example:
        SELECT confusion_table(close > open, volume > 500) FROM daily
    """
    classes, counts = _counts(actual, predicted, repeats, "confusion_table")
    names = [*map(one_line, classes.cast(pl.String)), "total"]
    rows = [[name, *map(str, row)] for name, row in zip(names, counts.tolist(), strict=True)]
    rows.insert(0, ["actual \\ predicted", *names])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
