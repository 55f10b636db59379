"""A forecast from what followed the windows that are most like the latest one."""

import numpy as np

from ...arrays import offsets_of
from ...limits import afford
from ...options import Level
from ...places import Found, Keyed, place_function
from .search import PatternOf, latest, search
from .windows import Count, Exclusion, Length

_NAME = "pattern_forecast"


@place_function(
    {"step": int, "value": float, "lower": float, "upper": float, "spread": float, "matches": int},
    "no earlier window is followed by enough values, the latest window holds a NULL, "
    "or pattern_of is not a key",
    across_keys=True,
    varying={"pattern_of": "VARCHAR"},
)
def pattern_forecast(
    x: Keyed,
    *,
    length: Length,
    horizon: Count = 1,
    pattern_of: PatternOf = None,
    k: Count = 10,
    level: Level = 0.95,
    exclusion: Exclusion | None = None,
) -> Found:
    """A forecast from what followed the `k` past windows most like the latest `length` rows.

    What followed each match is moved to start from the latest value, and scaled by the ratio of the
    two windows' standard deviations. `value` is the mean of those paths, and `spread` their
    standard deviation. `lower` and `upper` are Student's interval for one more path.

    The matches are as in `similar_windows`, and with `by` they come from every key. Each is
    followed by `horizon` values that were known when the latest window ended. A flat window and one
    that moves do not match, since no ratio scales one to the other.

    Example:
        SELECT sym, unnest(
            pattern_forecast(close, length := 20, horizon := 5 ORDER BY date), recursive := true
        ) FROM daily GROUP BY sym
    """
    from scipy.special import stdtrit

    query = latest(_NAME, x, length, pattern_of, exclusion, horizon)
    found = search(_NAME, x, query, k, exclusion)
    afford(32 * len(found.starts) * horizon, _NAME, "lower k or the horizon")
    is_defined = np.diff(found.offsets) > 0
    firsts, counts = found.offsets[:-1][is_defined], np.diff(found.offsets)[is_defined]
    steps = np.arange(1, horizon + 1 if len(counts) else 1)
    ends, n = found.starts[:, None] + (length - 1), counts[:, None]
    with np.errstate(all="ignore"):
        moves = (x.values[ends + steps] - x.values[ends]) * found.ratios[:, None]
        mean = np.add.reduceat(moves, firsts) / n
        # Unlike a sum of squares, hypot cannot overflow.
        spread = np.hypot.reduceat(moves - np.repeat(mean, counts, 0), firsts) / np.sqrt(n - 1)
        margin = stdtrit(n - 1, (1 + level) / 2) * np.sqrt(1 + 1 / n) * spread
        value = x.values[query.starts[is_defined, None] + (length - 1)] + mean
    columns = {
        "step": np.tile(steps, len(counts)),
        "value": value.ravel(),
        "lower": (value - margin).ravel(),
        "upper": (value + margin).ravel(),
        "spread": spread.ravel(),
        "matches": np.repeat(counts, horizon),
    }
    return Found(x, is_defined, offsets_of(is_defined * horizon), columns)
