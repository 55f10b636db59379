"""statsforecast's side of the forecast cases. It needs pandas 2, so it has its own environment.

For each line of its input it fits a model to each series of a file, on every core, and prints
the parameters or the log likelihoods.
"""

import json
import sys
from multiprocessing import Pool

import numpy as np
from statsforecast.models import ARIMA, GARCH


def arima(x: np.ndarray) -> float:
    return float(ARIMA((2, 1, 2)).fit(x).model_["loglik"])


def garch(x: np.ndarray) -> list[float]:
    # It fits no mean.
    return [x.mean(), *GARCH(1, 1).fit(x - x.mean()).model_["coeff"]]


if __name__ == "__main__":
    fit, series = {"arima": arima, "garch": garch}[sys.argv[1]], np.load(sys.argv[2])
    with Pool() as pool:
        for _ in sys.stdin:
            print(json.dumps(pool.map(fit, series)), flush=True)
