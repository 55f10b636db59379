"""k-means and its kin, which differ in their distance and their rule for a centre."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from ...arrays import frame_of, read_only
from ...column_functions import column_function
from ...errors import OptionError
from ...features import Features
from ...options import Between, NonNegative, Seed, Share
from ..estimator import Arrays, Fitted, Shape
from ..neighbours.distances import MANHATTAN, Metric, Power, code_of, is_angle
from ..passes import Rows
from ..training import Examples
from . import rules
from .assignment import Assignment, Space
from .centres import Centred, in_order
from .lloyd import Round, Stops, lloyd
from .parted import AnySpace, space_for
from .points import afford_pairs, usable
from .runs import Batch, Spread, best_runs
from .starts import Centres, Start, check_start, first_centres, given_centres

Clusters = Annotated[int, Between(1, 100_000)]
Iterations = Annotated[int, Between(1, 10**9)]
Restarts = Annotated[int, Between(1, 10_000)]
_FEW_ROUNDS = 10
_SAMPLE = 2000
# It is no option, since a stored model holds no code.
_UNTIL: ContextVar[Callable[[Round], bool] | None] = ContextVar("until", default=None)


class Lloyd(Centred):
    k: Clusters = 8
    iterations: Iterations = 300
    restarts: Restarts = 10
    start: Start = "kmeans++"
    tolerance: NonNegative = 1e-4
    changes: Share = 0.0
    seed: Seed = 0

    rule: ClassVar = staticmethod(rules.mean)

    def check_options(self) -> None:
        check_start(self.declaration.name, self.start, self.k)

    def fit_until(self, X: Any, test: Callable[[Round], bool]) -> Self:
        """As `fit`, but a run also ends once `test` holds of its latest `Round`."""
        (context := copy_context()).run(_UNTIL.set, test)
        return context.run(self.fit, X)

    def fit_groups(self, examples: Examples) -> list[Fitted | None]:
        features, metric = examples.features, self.measure[0]
        if is_angle(metric) and features.values.size and not features.categories:
            is_usable, values = usable(features, metric), features.values
            values = values if is_usable.all() else np.where(is_usable[:, None], values, np.nan)
            examples = examples._replace(features=features._replace(values=values))
        return super().fit_groups(examples)

    def best_centres(self, space: AnySpace) -> list[list[np.ndarray] | None]:
        """Each group's inertia, centres and rounds."""
        stops = Stops(self.iterations, self.tolerance, self.changes, _UNTIL.get())

        def run(batch: Batch) -> Sequence[np.ndarray]:
            centres = first_centres(space, batch, self.k, self.start, self.seed)
            return lloyd(space, batch, centres, self.rule, stops)

        restarts = self.restarts if isinstance(self.start, str) else 1
        cells = self.k * space.width
        return best_runs(self.kind, space.counts, space.held, self.k, restarts, cells, run)

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        space = space_for(rows, *self.measure, will_sample=isinstance(self.start, str))

        def arrays(group: int, inertia: Any, centres: np.ndarray, rounds: Any) -> Arrays:
            centres = self._as_shown(centres, rows, space, group)
            return {
                "centres": centres[in_order(centres)] if isinstance(self.start, str) else centres,
                "scales": space.scales[group],
                "clusters": np.float64(self.k),
                "inertia": inertia,
                "iterations": np.float64(rounds),
            }

        found = enumerate(self.best_centres(space))
        return [None if best is None else arrays(group, *best) for group, best in found]

    def _as_shown(self, centres: np.ndarray, rows: Any, space: Any, group: int) -> np.ndarray:
        return centres

    def shapes(self) -> dict[str, Shape]:
        scalars = dict.fromkeys(["clusters", "inertia", "iterations"], (float,))
        return {"centres": (float, self.k, self.width), "scales": (float, self.width), **scalars}

    @property
    def n_iter_(self) -> int:
        """The rounds that the fit took."""
        return int(self.fitted.arrays["iterations"])


class KMeans(Lloyd, kind="kmeans"):
    """`k` centres that minimise `inertia`, the summed squared distance to the nearest centre.

    It keeps the best of `restarts` runs. Each stops after `iterations` rounds, when the centres'
    squared movement is at most `tolerance` times the features' mean variance, or when at most the
    share `changes` of the rows change cluster. An empty cluster moves to the farthest row.

    `start` names a way to choose the first centres, and clusters are then numbered in the order of
    their centres. Or it lists the centres, which keep their order and make one run.

    Example:
        SELECT fit_kmeans(struct_pack(open, close), k := 3).inertia FROM daily
    """

    @property
    def takes_passes(self) -> bool:
        return True

    @property
    def makes_few_passes(self) -> bool:
        if self.start == "farthest":  # which would then see only a sample
            return False
        return (
            self.iterations * (self.restarts if isinstance(self.start, str) else 1) <= _FEW_ROUNDS
        )


class KMedians(Lloyd, kind="kmedians"):
    """As `fit_kmeans`, with Manhattan distances and the median of each feature.

    Example:
        SELECT describe_model(fit_kmedians(struct_pack(open, close), k := 3)) FROM daily
    """

    rule: ClassVar = staticmethod(rules.median)

    @property
    def measure(self) -> tuple[int, float]:
        return MANHATTAN, 1.0


class SphericalKMeans(Lloyd, kind="spherical_kmeans"):
    """As `fit_kmeans`, by the angles between rows. A centre is a mean direction, of length 1.

    A row without a direction, such as one of zeros, counts as NULL.

    Example:
        SELECT describe_model(fit_spherical_kmeans(struct_pack(close, volume), k := 3)) FROM daily
    """

    metric: Literal["cosine", "correlation"] = "cosine"

    rule: ClassVar = staticmethod(rules.direction)

    @property
    def measure(self) -> tuple[int, float]:
        return code_of(self.metric, 2.0), 2.0


class KMedoids(Lloyd, kind="kmedoids"):
    """As `fit_kmeans`, by any `distance`. A centre is the member that is nearest to the others.

    Each round measures all pairs within each cluster. There is no phase of swaps.

    Example:
        SELECT describe_model(fit_kmedoids(struct_pack(open, close), k := 3, metric := 'manhattan'))
        FROM daily WHERE sym = 'KO'
    """

    metric: Metric = "euclidean"
    p: Power = 2.0

    rule: ClassVar = staticmethod(rules.medoid)

    @property
    def measure(self) -> tuple[int, float]:
        return code_of(self.metric, self.p), self.p

    @property
    def takes_categories(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.metric in ("hamming", "gower")

    def learn(self, rows: Rows) -> Sequence[Arrays | None]:
        advice = "fit a sample, or use fit_kmedians"
        afford_pairs("a medoid", int(rows.counts.max()) // self.k, advice)
        return super().learn(rows)

    def _as_shown(self, centres: np.ndarray, rows: Any, space: Any, group: int) -> np.ndarray:
        """The rows themselves, where the loop saw only their directions."""
        if not is_angle(space.metric):
            return centres
        own = slice(*rows.offsets[group : group + 2])
        places = [np.abs(space.rows[own] - centre).sum(axis=1).argmin() for centre in centres]
        return rows.features[own][places]

    def details(self) -> list[str]:
        texts = self.categories if self.takes_categories else {}

        def shown(j: int, x: float) -> str:
            is_text = j in texts and 0 <= x < len(texts[j])
            return f"{self.column_names[j]} {texts[j][int(x)] if is_text else format(x, '.6g')}"

        return [
            f"{label}: " + ", ".join(shown(j, x) for j, x in enumerate(centre))
            for label, centre in enumerate(self.cluster_centers_)
        ]


@column_function([{"cluster": np.int32, "count": int, "sums": [float], "inertia": float}])
def kmeans_step(features: Features, *, centres: Centres) -> pl.DataFrame | None:
    """One step of k-means: the count, the sums and the inertia of the rows nearest each centre.

    Those of separate parts of a table add up. The next centres are the sums over the counts.

    Example:
        SELECT unnest(kmeans_step([open, close], centres := [[50, 50], [200, 200]]), max_depth := 2)
        FROM daily
    """
    if not centres:
        raise OptionError("kmeans_step needs at least one centre")
    rows = Examples.of(np.array([0, len(features.values)]), features).usable(False)
    if not rows.offsets[-1]:
        return None
    k, given = len(centres), given_centres(centres, features.values.shape[1])[None]
    # The spread only sets the scale of the sieve, which a sample does well enough.
    training = rows.training(takes_categories=True)
    sample = read_only(training.features[:: len(training.features) // _SAMPLE + 1].copy())
    spread = Spread.of(training._replace(features=sample, offsets=np.array([0, len(sample)])))
    assigned = Assignment(Space(training, spread=spread, reused=False), np.zeros(1, np.int64), k)
    assigned.update(given, np.ones(1, np.bool_))
    sums = assigned.sums[0] + assigned.sizes[0, :, None] * given[0]
    columns = {
        "cluster": pl.Series(np.arange(k, dtype=np.int32)),
        "count": pl.Series(assigned.sizes[0].astype(np.int64)),
        "sums": pl.Series(sums).cast(pl.List(pl.Float64)),
        "inertia": pl.Series(assigned.squares[0]),
    }
    return frame_of(columns.items())
