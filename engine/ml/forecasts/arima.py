"""ARIMA with seasonal terms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import polars as pl

from ...arrays import Groups
from ...errors import OptionError
from ...jit import kernel
from ...numerics import dot
from ...options import Between
from ...registry import FUNCTIONS
from ..estimator import Arrays, Shape
from .arima_likelihood import INTERCEPT, MEAN, MOST_ORDER, Layout, factors
from .arima_orders import Choice, Orders, choose, differences, problems
from .forecaster import MEASURES, Forecaster, Period, measures, normal_paths, store
from .optimiser import VARIANCE, Optimum
from .samples import Samples
from .seasons import filled, seasonal_differences

_Terms = Annotated[int, Between(0, MOST_ORDER)] | None
_SeasonalTerms = Annotated[int, Between(0, 4)] | None
_ORDERS = "p", "d", "q", "seasonal_p", "seasonal_d", "seasonal_q", "period"
_COEFFICIENTS = "ar", "ma", "seasonal_ar", "seasonal_ma"
_MOST_SEASONAL_LAGS = 800
# With gaps, a likelihood costs about length·period². Past these, the search for orders or among
# starts runs on a series with its gaps filled, and only its result is fitted exactly.
_COSTLY_FOR_ORDERS, _COSTLY_FOR_STARTS = 30_000, 1_000_000


class ARIMA(Forecaster, kind="arima"):
    """ARIMA(p, d, q), with seasonal terms if there is a `period`, by exact maximum likelihood.

    Orders left NULL are chosen: `seasonal_d` by the strength of the season, `d` by KPSS, and the
    others by a stepwise search for the lowest AICc. `constant` is the mean of the differenced
    series, which is a drift after one difference. By default only an undifferenced series has
    one, as in statsmodels, but a search also tries a drift. NULLs inside keep their places.

    Example:
        SELECT sym, describe_model(fit_arima(close ORDER BY date)) FROM daily GROUP BY sym
    """

    p: _Terms = None
    d: Annotated[int, Between(0, 3)] | None = None
    q: _Terms = None
    seasonal_p: _SeasonalTerms = None
    seasonal_d: Annotated[int, Between(0, 2)] | None = None
    seasonal_q: _SeasonalTerms = None
    period: Period | None = None
    constant: bool | None = None

    undefined = "the series is constant or infinite, or too short for these orders"
    summary: ClassVar = dict.fromkeys(_ORDERS, int) | {"mean": float, "sigma2": float} | MEASURES

    def check_options(self) -> None:
        p, d, q = self.seasonal_p or 0, self.seasonal_d or 0, self.seasonal_q or 0
        if (p or d or q) and self.period is None:
            raise OptionError("fit_arima: seasonal orders need a period, such as period := 12")
        if (lags := (self.period or 0) * max(p + d, q)) > _MOST_SEASONAL_LAGS:
            raise OptionError(
                f"fit_arima: the seasonal terms reach back {lags:,} steps, "
                f"and the limit is {_MOST_SEASONAL_LAGS}: lower their orders"
            )

    def learn(self, x: Groups) -> Sequence[Arrays | None]:
        period, seasonal_d = self.period or 0, self.seasonal_d or 0
        if period and self.seasonal_d is None:
            seasonal_d = seasonal_differences(x, period)
        d = differences(x, seasonal_d, period) if self.d is None else self.d
        samples = Samples(x, d, seasonal_d, period)
        seasonal = (self.seasonal_p, self.seasonal_q) if period else (0, 0)
        given = self.p, self.q, *seasonal, self.constant
        limit = _COSTLY_FOR_ORDERS if None in given[:4] else _COSTLY_FOR_STARTS
        rough = (samples.present < samples.length) & (samples.length * period**2 > limit)
        rough &= samples.usable > 0
        searched = (
            Samples(filled(x, rough, period), d, seasonal_d, period) if rough.any() else samples
        )
        alike: dict[tuple[Orders, int, bool], dict[int, Choice]] = defaultdict(dict)
        for i, choice in choose(searched, samples.usable, given).items():
            alike[choice.orders, int(samples.lost[i]), bool(rough[i])][i] = choice
        fits: list[Arrays | None] = [None] * x.size
        for (orders, lost, is_rough), choices in alike.items():
            members = np.array(list(choices))
            rows = ([column[c.row] for column in c.optimum] for c in choices.values())
            optimum = Optimum._make(map(np.array, zip(*rows, strict=True)))
            if is_rough:
                exact = problems(samples, members, orders, whole=False)
                optimum = exact.solve(optimum.points[:, None])
            store(fits, members, _columns(samples, members, orders, lost, optimum))
        return fits

    def shapes(self) -> dict[str, Shape]:
        return {
            **self.scalar_shapes("centre", "scale", "intercept", "variance"),
            **{name: (float, name) for name in _COEFFICIENTS},
            **dict.fromkeys(["whole_ar", "whole_ma", "state"], (float, "states")),
            "uncertainty": (float, "states", "states"),
        }

    def coefficients(self) -> pl.DataFrame:
        """The mean, and the AR and MA terms by lag, in the columns of a linear model's."""
        arrays, (columns,) = self.fitted.arrays, FUNCTIONS["coefficients"].returns
        terms = [("mean", float(arrays["mean"]))]
        for name in _COEFFICIENTS:
            terms += [(f"{name}_{lag}", x) for lag, x in enumerate(arrays[name].tolist(), 1)]
        return pl.DataFrame([{"feature": name, "coefficient": x} for name, x in terms], columns)

    def details(self) -> list[str]:
        arrays = self.fitted.arrays
        name = "ARIMA({p:g},{d:g},{q:g})"
        name += "({seasonal_p:g},{seasonal_d:g},{seasonal_q:g})[{period:g}]" if self.period else ""
        estimates = [*["mean"] * bool(arrays["mean"]), *_COEFFICIENTS, "sigma2"]
        return [f"{name.format_map(arrays)}: {self.listed(estimates)}", self.measures_line()]

    @classmethod
    def paths(cls, stack: Arrays, horizon: int, level: float) -> tuple[np.ndarray, ...]:
        names = "whole_ar", "whole_ma", "state", "uncertainty", "intercept"
        means, variances = np.empty((2, len(stack["state"]), horizon))
        ar, ma, state, uncertainty, intercept = (np.array(stack[n], order="C") for n in names)
        _project(ar, ma, state, uncertainty, intercept, means, variances)
        centre, scale, variance = (stack[name][:, None] for name in ("centre", "scale", "variance"))
        return normal_paths(centre + scale * means, scale * np.sqrt(variance * variances), level)


def _columns(
    samples: Samples, members: np.ndarray, orders: Orders, lost: int, optimum: Optimum
) -> Arrays:
    layout, scale = Layout(orders.states(samples.period, lost)), samples.scale[members]
    found = problems(samples, members, orders, whole=True).workspaces(optimum.points, layout.kept)
    ar, ma, seasonal_ar, seasonal_ma = factors(found)
    whole_ar, whole_ma, state, square = layout.arrays(found)
    centre = samples.centre[members]
    with np.errstate(over="ignore"):
        sigma2 = scale**2 * found[:, VARIANCE]
    return {
        **dict(zip(orders._fields[:4], orders[:4], strict=True)),
        "d": samples.d[members].astype(float),
        "seasonal_d": samples.seasonal_d[members].astype(float),
        "period": samples.period,
        "mean": (scale * found[:, MEAN] + (0 if lost else centre)) * orders.constant,
        "sigma2": sigma2,
        **measures(optimum, scale, orders.parameters),
        "ar": -ar[:, : orders.p],
        "ma": ma[:, : orders.q].copy(),
        "seasonal_ar": -seasonal_ar[:, : orders.seasonal_p],
        "seasonal_ma": seasonal_ma[:, : orders.seasonal_q].copy(),
        "centre": centre,
        "scale": scale,
        "intercept": found[:, INTERCEPT],
        "variance": found[:, VARIANCE],
        "whole_ar": -whole_ar,
        "whole_ma": whole_ma.copy(),
        "state": state.copy(),
        "uncertainty": np.triu(square) + np.triu(square, 1).swapaxes(1, 2),
    }


@kernel
def _project(
    ar: np.ndarray,
    ma: np.ndarray,
    state: np.ndarray,
    uncertainty: np.ndarray,
    intercept: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    """The variances are in units of the noise's: that of the noise to come, and of the state."""
    states, horizon = state.shape[1], means.shape[1]
    # The responses to a unit in the state, and in the noise. They run from the end backwards.
    response, noise = np.zeros(horizon + states), np.zeros(horizon + states)
    for model in range(len(state)):
        total, coefficients = 0.0, ar[model]
        for step in range(horizon):
            now = horizon - 1 - step
            mean = intercept[model] + (state[model, step] if step < states else 0.0)
            for lag in range(min(step, states)):
                mean += coefficients[lag] * means[model, step - 1 - lag]
            response[now] = dot(coefficients, 0, response, now + 1, states) if step else 1.0
            noise[now] = dot(coefficients, 0, noise, now + 1, states) if step else 1.0
            noise[now] += ma[model, step - 1] if 0 < step <= states else 0.0
            total += noise[now] * noise[now]
            unknown = 0.0
            for i in range(min(step + 1, states)):
                unknown += response[now + i] * dot(uncertainty[model, i], 0, response, now, states)
            means[model, step], variances[model, step] = mean, total + max(unknown, 0.0)
