"""Models that turn features into other features: scaling and one-hot encoding."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from ..arrays import as_array
from ..jit import Callback, kernel
from ..limits import afford
from ..memory import address_of, doubles, words
from ..parallel import over_groups
from .estimator import Arrays, Shape
from .methods import model_method, row_method
from .model import Model
from .predictors import Predictor
from .scikit import Framing
from .training import Training

_OUTPUTS_AT_ONCE = 2**16
_WIDE = 128


class Transformer(Model, Framing):
    """A subclass supplies `transformer` in place of `predictor`, and `transformed_names`."""

    footprint = 3, 1

    @row_method("transform", [float])
    def transformer(self) -> Predictor:
        """One row's features as a model such as a scaler changes them, in a list.

        The list can be the features of another model. `transformed_names` names its elements.
        A TF-IDF model takes a text and gives a sparse vector, and a PLSA model gives its topics.

        Example:
            SELECT sym, date, transform(model, d)
            FROM daily d, (SELECT fit_scaler(struct_pack(close, volume)) AS model FROM daily)
        """
        raise NotImplementedError

    @model_method("transformed_names", [str])
    def transformed_names(self) -> pl.Series:
        """The name of each number that `transform` gives.

        Example:
            SELECT transformed_names(fit_one_hot(struct_pack(sym, close))) FROM daily
        """
        return pl.Series(values=self.column_names)

    def transform(self, X: Any) -> np.ndarray:
        """A row for each of `X`, with a column for each of `get_feature_names_out()`."""
        model, rows = self.as_fitted(), self.rows_of(X)
        predictor = model.for_users_rows(model.transformer())
        job = f"{len(rows):,} rows of {predictor.outputs:,} columns"
        afford(8 * len(rows) * predictor.outputs, job, "transform fewer rows at a time")
        return self._framed(predictor(rows), X)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and transform the same rows."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column that `transform` gives."""
        return self.as_fitted().transformed_names().to_numpy()


@Callback
def _scale(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    for j in range(width):
        centre, scale = doubles(words(parameters)[0])[j], doubles(words(parameters)[1])[j]
        for row in range(count):
            doubles(out)[row * width + j] = (doubles(columns)[j * count + row] - centre) / scale


class Scaler(Transformer, kind="scaler"):
    """Scaling of each feature as (x - centre) / scale, for `transform`.

    'zscore' takes the mean and the population's standard deviation, 'minmax' the lowest value and
    the range, and 'centre' the mean and 1. 'signed_minmax' maps the range onto -1 to 1. A constant
    feature gets the scale 1. NULLs are skipped in the fit, and stay NULL.

    Example:
        SELECT describe_model(fit_scaler(struct_pack(close, volume), method := 'minmax')) FROM daily
    """

    method: Literal["zscore", "minmax", "signed_minmax", "centre"] = "zscore"

    takes_nulls: ClassVar = True

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        mean, deviation, low, high = summaries(rows)
        centres, scales = {
            "zscore": (mean, deviation),
            "minmax": (low, high - low),
            "signed_minmax": ((low + high) / 2, (high - low) / 2),
            "centre": (mean, np.ones(mean.shape)),
        }[self.method]
        scales = np.where(scales > 0, scales, 1.0)
        return [{"centres": c, "scales": s} for c, s in zip(centres, scales, strict=True)]

    def shapes(self) -> dict[str, Shape]:
        return {"centres": (float, self.width), "scales": (float, self.width)}

    def transformer(self) -> Predictor:
        parameters = self.centres_, self.scales_
        return Predictor(_scale, parameters, self.width, steps=self.width, handles_nulls=True)

    def details(self) -> list[str]:
        shape = "{}: centre {:.6g}, scale {:.6g}"
        return list(map(shape.format, self.column_names, self.centres_, self.scales_))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Scaled rows in their original units."""
        return as_array(X).astype(float, copy=False) * self.scales_ + self.centres_

    @property
    def centres_(self) -> np.ndarray:
        """What is subtracted from each feature."""
        return self.fitted.arrays["centres"]

    @property
    def scales_(self) -> np.ndarray:
        """What each feature is then divided by."""
        return self.fitted.arrays["scales"]


def summaries(rows: Training) -> np.ndarray:
    """The means, deviations, lowest and highest values, each with a row for each group."""
    out = np.empty((4, rows.size, rows.width))
    over_groups(
        lambda first, last: _summarise(rows.features, rows.offsets, first, last, out),
        rows.offsets,
        4 * rows.width,
    )
    return out


@kernel
def _summarise(
    rows: np.ndarray, offsets: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Each feature's mean, deviation, lowest and highest value, which are NaN if it has none."""
    width = rows.shape[1]
    # Many narrow rows are taken a few at a time, as one row that is wide enough to vectorise.
    room = np.empty((6, width * (_WIDE // width + 1)))
    counts, sums, low, high, rest, squares = room[0], room[1], room[2], room[3], room[4], room[5]
    for group in range(first, last):
        start, end = offsets[group] * width, offsets[group + 1] * width
        span = room.shape[1] if end - start > 8 * _WIDE else width
        for j in range(span):
            counts[j] = sums[j] = rest[j] = squares[j] = 0.0
            low[j], high[j] = math.inf, -math.inf
        for at in range(start, end, span):
            values = doubles(address_of(rows) + 8 * at)
            for j in range(min(span, end - at)):
                x, least, most = values[j], low[j], high[j]
                counts[j] += 1.0 if x == x else 0.0
                sums[j] += x if x == x else 0.0
                low[j], high[j] = x if x < least else least, x if x > most else most
        for j in range(span - 1, width - 1, -1):
            counts[j - width] += counts[j]
            sums[j - width] += sums[j]
            low[j - width] = min(low[j - width], low[j])
            high[j - width] = max(high[j - width], high[j])
        # Rounding in the first sum is mended by summing what is left around its mean.
        for j in range(width):
            sums[j] = low[j] if low[j] == high[j] else sums[j] / counts[j]
        for j in range(width, span):
            sums[j] = sums[j - width]
        for at in range(start, end, span):
            values = doubles(address_of(rows) + 8 * at)
            for j in range(min(span, end - at)):
                gap = values[j] - sums[j]
                rest[j] += gap if gap == gap else 0.0
                squares[j] += gap * gap if gap == gap else 0.0
        for j in range(span - 1, width - 1, -1):
            rest[j - width] += rest[j]
            squares[j - width] += squares[j]
        for j in range(width):
            shift = rest[j] / counts[j]
            out[0, group, j] = sums[j] + shift
            out[1, group, j] = math.sqrt(max(squares[j] / counts[j] - shift * shift, 0.0))
            out[2, group, j] = low[j] if counts[j] else math.nan
            out[3, group, j] = high[j] if counts[j] else math.nan


@Callback
def _encode(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    outputs, sources = words(parameters)[0], words(words(parameters)[1])
    for row in range(count):
        for k in range(outputs):
            x, category = doubles(columns)[sources[2 * k] * count + row], sources[2 * k + 1]
            flag = 1.0 if x == category else 0.0
            doubles(out)[row * outputs + k] = flag if category >= 0 and x == x else x


class OneHot(Transformer, kind="one_hot"):
    """For `transform`: each feature of text becomes a 0 or a 1 for each of its categories.

    Numbers pass as they are, so cast a number to text to encode it. A NULL, or a text that the fit
    never saw, gives NULL for each category. `drop_first` leaves out each feature's first category.
    Other models take text as it is, and need no encoding.

    Example:
        SELECT transform(model, d)
        FROM daily d, (SELECT fit_one_hot(struct_pack(sym, close)) AS model FROM daily)
    """

    drop_first: bool = False

    takes_nulls: ClassVar = True
    takes_categories: ClassVar = True

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        return [{} for _ in range(rows.size)]

    def shapes(self) -> dict[str, Shape]:
        return {}

    def _sources(self) -> list[tuple[int, int]]:
        """For each output, its feature, and its category or -1."""
        return [
            (j, category)
            for j, count in enumerate(self.category_counts.tolist())
            for category in (range(self.drop_first, count) if count else [-1])
        ]

    def transformer(self) -> Predictor:
        outputs = len(sources := np.array(self._sources(), np.int64).reshape(-1, 2))
        block = max(1, min(256, _OUTPUTS_AT_ONCE // max(outputs, 1)))
        return Predictor(
            _encode, [outputs, sources], outputs, steps=outputs, block=block, handles_nulls=True
        )

    def transformed_names(self) -> pl.Series:
        names, texts = self.column_names, self.categories
        named = [names[j] if k < 0 else f"{names[j]}={texts[j][k]}" for j, k in self._sources()]
        return pl.Series("", named, pl.String)

    def details(self) -> list[str]:
        return self.transformed_names().to_list()
