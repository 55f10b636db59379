"""What the forecasting models share: `forecast`, and the measures of a fit."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
import polars as pl

from ...errors import OptionError
from ...limits import afford
from ...options import Between, Level
from ...registry import FUNCTIONS
from ..estimator import Arrays, Shape
from ..methods import StackedMethod, model_method
from ..series_model import SeriesModel
from .optimiser import Optimum

Period = Annotated[int, Between(2, 400)]
MEASURES = {"log_likelihood": float, "aic": float, "aicc": float, "bic": float, "converged": bool}
_LONGEST_HORIZON = 10_000


class Forecaster(SeriesModel):
    """A subclass supplies `paths`. A fit's arrays are its attributes, as in `model.aic_`."""

    @classmethod
    def paths(cls, stack: Arrays, horizon: int, level: float) -> tuple[np.ndarray, ...]:
        """The values, and the lower and upper bounds, with a row for each stacked fit."""
        raise NotImplementedError

    @model_method(
        "forecast", [{"step": int, "value": float, "lower": float, "upper": float}], StackedMethod
    )
    def forecast(self, horizon: int, *, level: Level = 0.95) -> pl.DataFrame:
        """The next `horizon` values of a model's series, up to 10,000, with prediction intervals.

        Step 1 follows the last value that is not NULL. An interval holds the value with
        probability `level` if the model is right: it takes the errors for normal, and the
        parameters for known. A GARCH model forecasts the volatility, not the series.

        Example:
            SELECT sym, forecast(fit_arima(close, p := 1, d := 1, q := 0 ORDER BY date), 5)
            FROM daily GROUP BY sym
        """
        stack = {name: np.asarray(array)[None] for name, array in self.fitted.arrays.items()}
        options = FUNCTIONS["forecast"].options.checked({"level": level})
        columns = self.forecast_stacked(stack, horizon, **options)
        return pl.DataFrame({name: column[0] for name, column in columns.items()})

    def forecast_stacked(self, stack: Arrays, horizon: int, *, level: float = 0.95) -> Arrays:
        whole = isinstance(horizon, Integral) and not isinstance(horizon, bool)
        if not whole or not 1 <= horizon <= _LONGEST_HORIZON:
            allowed = f"a whole number{Between(1, _LONGEST_HORIZON)}"
            raise OptionError(f"forecast: horizon must be {allowed}, not {horizon}")
        afford(100 * len(stack["aic"]) * int(horizon), "these forecasts", "shorten the horizon")
        with np.errstate(all="ignore"):
            value, lower, upper = self.paths(stack, int(horizon), level)
        step = np.broadcast_to(np.arange(1, int(horizon) + 1), value.shape)
        return {"step": step, "value": value, "lower": lower, "upper": upper}

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.endswith("__") and name != "fitted_":
            array = self.fitted.arrays.get(name[:-1])
            if array is not None:
                return array if array.ndim else self.summary.get(name[:-1], float)(array)
        # Raises the usual error, or that of a property such as `fitted`.
        return object.__getattribute__(self, name)

    def scalar_shapes(self, *others: str) -> dict[str, Shape]:
        return dict.fromkeys([*self.summary, *others], (float,))

    def listed(self, names: Iterable[str]) -> str:
        """Those of the fit's arrays that are not empty, as text."""
        arrays = {name: self.fitted.arrays[name].ravel() for name in names}
        shown = {name: " ".join(f"{x:.6g}" for x in array) for name, array in arrays.items()}
        return ", ".join(f"{name} {text}" for name, text in shown.items() if text)

    def measures_line(self) -> str:
        line = self.listed(name for name in MEASURES if name != "converged")
        return line if self.fitted.arrays["converged"] else f"{line}; it did not converge"


def measures(optimum: Optimum, scale: np.ndarray, parameters: int) -> Arrays:
    """`MEASURES` in the series' own units. The AICc is infinite where there is no fit."""
    terms = optimum.terms
    with np.errstate(all="ignore"):
        likelihood = -terms * (optimum.costs + math.log(2 * math.pi * math.e) / 2 + np.log(scale))
        aic = 2 * parameters - 2 * likelihood
        aicc = aic + 2 * parameters * (parameters + 1) / (terms - parameters - 1)
        return {
            "log_likelihood": likelihood,
            "aic": aic,
            "aicc": np.where((terms > parameters + 1) & np.isfinite(aicc), aicc, np.inf),
            "bic": parameters * np.log(terms) - 2 * likelihood,
            "converged": optimum.converged,
        }


def store(fits: list[Arrays | None], members: np.ndarray, columns: Mapping[str, Any]) -> None:
    """Give each member its row of the columns. A plain number is the same for all."""
    filled = [np.full(len(members), float(c)) if np.isscalar(c) else c for c in columns.values()]  # pyright: ignore
    for member, *row in zip(members.tolist(), *filled, strict=True):
        fits[member] = dict(zip(columns, row, strict=True))


def normal_paths(means: np.ndarray, deviations: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    reach = -NormalDist().inv_cdf((1 - level) / 2) * deviations
    return means, means - reach, means + reach
