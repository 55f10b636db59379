"""What all linear models share: a row of terms for each output, with the intercept first."""

from typing import Any

import numpy as np
import polars as pl

from ...errors import DataError
from ...jit import Callback, inlined_part
from ...memory import doubles, words
from ..methods import ArrayMethod, model_method
from ..model import Model
from ..predictors import Predictor

_COLUMNS = {"output": str, "feature": str} | dict.fromkeys(
    ["coefficient", "standard_error", "statistic", "pvalue"], float
)


@Callback
def _scores(parameters: int, width: int, columns: int, count: int, out: int) -> None:
    outputs = words(parameters)[1]
    for k in range(outputs):
        terms = doubles(words(parameters)[0] + 8 * k * (width + 1))
        # Rows that lie together vectorise.
        if outputs == 1:
            _weigh(terms, width, columns, count, doubles(out), 1)
        else:
            _weigh(terms, width, columns, count, doubles(out + 8 * k), outputs)


@inlined_part
def _weigh(terms: Any, width: int, columns: int, count: int, out: Any, step: int) -> None:
    intercept = terms[0]
    for row in range(count):
        out[row * step] = intercept
    for j in range(width):
        coefficient, column = terms[j + 1], doubles(columns + 8 * j * count)
        for row in range(count):
            out[row * step] += coefficient * column[row]


class LinearModel(Model):
    """Its arrays have `terms`, and `errors` of the same shape if it has standard errors."""

    def output_names(self) -> list[str | None]:
        raise NotImplementedError

    def scores(self) -> Predictor:
        terms = self.fitted.arrays["terms"]
        return Predictor(
            _scores,
            [terms, len(terms)],
            len(terms),
            steps=terms.size,
            block=512,
            handles_nulls=True,
        )

    @model_method("slopes", [float], ArrayMethod)
    def slopes(self) -> np.ndarray:
        """A linear model's coefficients as a plain list. It is quick enough for a model per row.

        Example:
            SELECT slopes(fit_linear(struct_pack(open, volume), close)
                          OVER (PARTITION BY sym ORDER BY date ROWS 249 PRECEDING))
            FROM daily
        """
        first, *others = self.fitted.arrays["terms"]
        if others:
            raise DataError("slopes takes a model with one row of terms: use coefficients")
        return first[1:]

    @model_method("coefficients", [_COLUMNS])
    def coefficients(self) -> pl.DataFrame:
        """A linear model's intercept and coefficients, in the features' own units.

        `output` is the class that a row of terms speaks for. Standard errors come with
        `fit_linear`, and with `fit_logistic` at `alpha := 0` unless it is a softmax. The
        statistic is t for the first and z for the second, and the p-value is two-sided.
        Of an ARIMA model it gives the mean, and the AR and MA terms by lag, without errors.

        Example:
            SELECT term.feature, term.coefficient, term.standard_error
            FROM (SELECT unnest(coefficients(fit_linear(struct_pack(open, volume), close))) AS term
                  FROM daily)
        """
        arrays, names = self.fitted.arrays, ["intercept", *self.column_names]
        terms = arrays["terms"]
        errors = statistics = pvalues = np.full(terms.shape, np.nan)
        if "errors" in arrays:
            from scipy.special import stdtr  # slow to import

            with np.errstate(all="ignore"):
                statistics = terms / (errors := arrays["errors"])
            freedom = np.reshape(arrays.get("freedom", np.inf), (-1, 1))
            pvalues = 2 * stdtr(freedom, -np.abs(statistics))
        outputs = [output for output in self.output_names() for _ in names]
        numbers = (x.ravel() for x in (terms, errors, statistics, pvalues))
        columns = dict(zip(_COLUMNS, [outputs, names * len(terms), *numbers], strict=True))
        return pl.DataFrame(columns, _COLUMNS, nan_to_null=True)

    def details(self) -> list[str]:
        arrays, names = self.fitted.arrays, ["intercept", *self.column_names]
        errors = arrays.get("errors", np.full(arrays["terms"].shape, np.nan))
        widest, lines = max(map(len, names)), []
        for output, *rows in zip(self.output_names(), arrays["terms"], errors, strict=True):
            lines += [] if output is None else [f"for {output}:"]
            for name, value, error in zip(names, *rows, strict=True):
                margin = f" ± {error:.3g}" if error == error else ""
                lines.append(f"{name:<{widest}} {value: .6g}{margin}")
        return lines + ([] if arrays.get("converged", 1) else ["It has not converged."])
