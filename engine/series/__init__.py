"""The SQL series functions, on arrays, lists, and Polars or pandas series."""

from .autocorrelation import acf
from .averages import vwap
from .dickey_fuller import AdfResult, adf
from .sparklines import sparkline

__all__ = ["AdfResult", "acf", "adf", "sparkline", "vwap"]
