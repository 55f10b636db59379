"""The distribution of the Dickey-Fuller statistic, by MacKinnon's response surfaces.

The p-values are from MacKinnon (1994) and the critical values from MacKinnon (2010). Each table
has a row per number of trend terms: none, a constant, a line, a parabola. Four more, from
`RESIDUALS` on, are for the residuals of one series regressed on another with those terms.
"""

import math

import numpy as np

from ..jit import part

RESIDUALS = 4
# The statistics at which the p-value reaches 0, changes polynomial, and reaches 1.
_RANGES = np.array([
    [-19.04, -1.04, np.inf],
    [-18.83, -1.61, 2.74],
    [-16.18, -2.89, 0.70],
    [-17.17, -3.21, 0.54],
    [-19.62, -1.53, 1.51],
    [-18.86, -2.62, 0.92],
    [-21.15, -3.19, 0.63],
    [-21.10, -3.51, 0.79],
])  # fmt: skip
# Cubics in the statistic that give a normal quantile: for small p-values, then large.
_QUANTILES = np.array([
    [[0.6344, 1.2378, 0.032496, 0], [0.4797, 0.93557, -0.06999, 0.033066]],
    [[2.1659, 1.4412, 0.038269, 0], [1.7339, 0.93202, -0.12745, -0.010368]],
    [[3.2512, 1.6047, 0.049588, 0], [2.5261, 0.61654, -0.37956, -0.060285]],
    [[4.0003, 1.6580, 0.048288, 0], [3.0778, 0.49529, -0.41477, -0.059359]],
    [[1.9129, 1.3857, 0.035322, 0], [1.5578, 0.8558, -0.2083, -0.033549]],
    [[2.92, 1.5012, 0.039796, 0], [2.1945, 0.64695, -0.29198, -0.042377]],
    [[3.6646, 1.5419, 0.036448, 0], [2.85, 0.5272, -0.36622, -0.051695]],
    [[4.3534, 1.6016, 0.037947, 0], [3.4713, 0.5967, -0.32507, -0.042286]],
])  # fmt: skip
# Cubics in 1 / observations, at 1%, 5% and 10%.
_CRITICAL = np.array([
    [[-2.56574, -2.2358, -3.627, 0], [-1.941, -0.2686, -3.365, 31.223],
     [-1.61682, 0.2656, -2.714, 25.364]],
    [[-3.43035, -6.5393, -16.786, -79.433], [-2.86154, -2.8903, -4.234, -40.04],
     [-2.56677, -1.5384, -2.809, 0]],
    [[-3.95877, -9.0531, -28.428, -134.155], [-3.41049, -4.3904, -9.036, -45.374],
     [-3.12705, -2.5856, -3.925, -22.38]],
    [[-4.37113, -11.5882, -35.819, -334.047], [-3.83239, -5.9057, -12.49, -118.284],
     [-3.55326, -3.6596, -5.293, -63.559]],
    [[np.nan] * 4] * 3,
    [[-3.89644, -10.9519, -33.527, 0], [-3.33613, -6.1101, -6.823, 0],
     [-3.04445, -4.2412, -2.72, 0]],
    [[-4.32762, -15.4387, -35.679, 0], [-3.78057, -9.5106, -12.074, 0],
     [-3.49631, -7.0815, -7.538, 21.892]],
    [[-4.69276, -20.2284, -64.919, 88.884], [-4.15387, -13.3114, -28.402, 72.741],
     [-3.87346, -10.4637, -17.408, 66.313]],
])  # fmt: skip


@part
def write_result(statistic: float, terms: int, lags: int, rows: int, out: np.ndarray) -> None:
    """Fill `out` with the fields of a `UnitRootResult`."""
    out[0], out[1], out[2], out[3] = statistic, p_value(statistic, terms), lags, rows
    for level in range(3):
        out[4 + level] = critical_value(level, terms, rows)


@part
def p_value(statistic: float, terms: int) -> float:
    if statistic < _RANGES[terms, 0]:
        return 0.0
    if statistic > _RANGES[terms, 2]:
        return 1.0
    quantile = _cubic(_QUANTILES, terms, 1 if statistic > _RANGES[terms, 1] else 0, statistic)
    return 0.5 * math.erfc(-quantile / math.sqrt(2.0))


@part
def critical_value(level: int, terms: int, observations: int) -> float:
    return _cubic(_CRITICAL, terms, level, 1.0 / observations)


@part
def _cubic(table: np.ndarray, terms: int, row: int, x: float) -> float:
    total = 0.0
    for power in range(3, -1, -1):
        total = total * x + table[terms, row, power]
    return total
