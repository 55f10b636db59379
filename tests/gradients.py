"""Central differences, against which every objective's gradient is checked."""

import numpy as np

from splaydb.engine.arrays import read_only
from splaydb.engine.ml.optimisers.driver import Settings, optimise
from splaydb.engine.ml.training import Training

ONE_STEP = Settings("descent", 1, 0.0, 0.7, 0.0, False, True, 0, None, 1.0)


def check_gradient(objective, outputs, width=3, count=301):
    """One step at rate 1 moves by the gradient, and records the cost before it."""
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(count, width)), rng.integers(0, max(outputs, 2), count) * 1.0
    columns = map(read_only, (*columns, rng.uniform(1, 2, count)))
    rows = Training(*columns, np.array([0, count]), outputs, np.zeros(width), True)
    point = objective.starts + rng.normal(0, 0.2, objective.starts.shape)
    nudges = 1e-6 * np.eye(point.size)
    # The members of an ensemble draw dropout differently, so each point has a run of its own.
    here, *near = (
        optimise(objective._replace(starts=point + nudge), ONE_STEP, rows)
        for nudge in [0, *nudges, *-nudges]
    )
    above, below = np.reshape([each.costs.item() for each in near], (2, -1))
    np.testing.assert_allclose((point - here.points)[0], (above - below) / 2e-6, atol=1e-8)
