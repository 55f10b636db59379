"""The SQL series functions, on arrays, lists, and Polars or pandas series."""

from .autocorrelation import acf
from .averages import vwap
from .bars import Ohlc, ohlc, twap
from .changes import diff, log_returns, returns
from .dickey_fuller import AdfResult, adf
from .exponential import ema, ewm_std
from .relative import drawdown, forward_fill, zscore
from .rolling import (
    cum_max,
    cum_min,
    cum_sum,
    lag,
    lead,
    rolling_corr,
    rolling_count,
    rolling_cov,
    rolling_max,
    rolling_mean,
    rolling_median,
    rolling_min,
    rolling_quantile,
    rolling_slope,
    rolling_std,
    rolling_sum,
    rolling_var,
)
from .sparklines import sparkline

__all__ = [
    "AdfResult",
    "Ohlc",
    "acf",
    "adf",
    "cum_max",
    "cum_min",
    "cum_sum",
    "diff",
    "drawdown",
    "ema",
    "ewm_std",
    "forward_fill",
    "lag",
    "lead",
    "log_returns",
    "ohlc",
    "returns",
    "rolling_corr",
    "rolling_count",
    "rolling_cov",
    "rolling_max",
    "rolling_mean",
    "rolling_median",
    "rolling_min",
    "rolling_quantile",
    "rolling_slope",
    "rolling_std",
    "rolling_sum",
    "rolling_var",
    "sparkline",
    "twap",
    "vwap",
    "zscore",
]
