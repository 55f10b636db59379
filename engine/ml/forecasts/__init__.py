"""Models that forecast a series: ARIMA, exponential smoothing and GARCH."""
