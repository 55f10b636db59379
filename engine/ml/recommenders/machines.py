"""Factorisation machines, plain and field-aware, for numbers and for classes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from ...arrays import offsets_of, read_only
from ...errors import DataError, Error
from ...limits import afford
from ...options import Between, NonNegative, Positive, Seed
from ...parallel import parallel_map, stop_flag
from ...progress import progress
from ...singles import SINGLES, padded_rows
from ..class_scores import outputs_for, probabilities_of
from ..estimator import Arrays, Shape
from ..losses import LOG, SQUARED
from ..model import Model
from ..predictors import Predictor
from ..roles import Classifier, Regressor
from ..training import Training
from . import interactions

_LAYOUT = "starts", "levels", "scales"
_SPREAD = 0.1


class _Machine(Model):
    rank: Annotated[int, Between(1, 1024)] = 8
    field_aware: bool = False
    categorical: bool = False
    alpha: NonNegative = 0.05
    learning_rate: Positive = 0.05
    iterations: Annotated[int, Between(1, 10**6)] = 20
    seed: Seed = 0

    summary: ClassVar[Mapping[str, Any]] = {"cost": float}
    takes_categories = takes_nulls = True

    def _interleaved(self, rows: Training) -> Training:
        """Equal rows come side by side, and a long run of them would undo the steps before it."""
        return rows.shuffled(self.seed)

    def _layout(self, features: np.ndarray, categories: np.ndarray) -> Arrays:
        levels, scales = [], np.zeros(len(categories))
        for j, column in enumerate(features.T):
            if categories[j]:
                levels.append(np.arange(float(categories[j])))
            elif not len(known := column[column == column]) or self.categorical:
                levels.append(np.unique(known))
            elif known.min() == known.max():
                levels.append(known[:0])
            else:
                levels.append([known.mean()])
                scales[j] = 1 / max(known.std(), 1e-150)
        starts = offsets_of(list(map(len, levels)))
        return {"starts": starts, "levels": np.concatenate(levels), "scales": scales}

    def _fields(self, width: int) -> int:
        return width if self.field_aware else 1

    @property
    def _padded_rank(self) -> int:
        return self.rank + -self.rank % SINGLES

    def _slot_size(self, width: int) -> int:
        return SINGLES + self._fields(width) * self._padded_rank

    def _start(self, slots: int, width: int) -> np.ndarray:
        """The table, and Adagrad's sums of squares."""
        state = padded_rows(2 * (slots + 1), self._slot_size(width)).reshape(2, slots + 1, -1)
        shape = slots, self._fields(width), self._padded_rank
        factors = np.random.default_rng(self.seed).standard_normal(shape, np.float32)
        factors *= (np.arange(self._padded_rank) < self.rank) * _SPREAD / np.sqrt(width)
        state[0, :-1, SINGLES:], state[1] = factors.reshape(slots, shape[1] * shape[2]), 1
        return state

    def _trained(self, rows: Training, targets: Sequence[np.ndarray], loss: int) -> list[Arrays]:
        """A machine for each group and each target, side by side."""
        groups = [slice(*rows.offsets[group : group + 2]) for group in range(rows.size)]
        layouts = [self._layout(rows.features[group], rows.categories) for group in groups]
        fields, name, stop = self._fields(rows.width), self.declaration.name, stop_flag()
        slots, each = (
            sum(len(layout["levels"]) + 1 for layout in layouts),
            self._slot_size(rows.width),
        )
        job = f"{name}: {each:,} numbers for each of {slots * len(targets):,} values of features"
        afford(16 * slots * each * len(targets), job, "lower the rank, or use fewer features")

        def train(task: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            layout, group, costs = layouts[task[0]], groups[task[0]], np.zeros(self.iterations)
            state, size = self._start(len(layout["levels"]), rows.width), 4 * self._padded_rank
            machine = np.array([*(layout[x].ctypes.data for x in _LAYOUT), size, fields])
            given = rows.features[group], read_only(task[1][group]), state, loss
            steps = self.learning_rate, self.alpha, costs, counter.ctypes.data, stop
            interactions.train(machine, *given, *steps)
            return state[0].copy(), costs

        tasks = [(group, target) for group in range(rows.size) for target in targets]
        with progress(name, len(tasks) * self.iterations) as counter:
            found = parallel_map(train, tasks, stop)
        if stop[0]:
            raise Error("interrupted")
        for group, layout in enumerate(layouts):
            tables, costs = zip(*found[group * len(targets) :][: len(targets)], strict=True)
            layout |= {"table": np.array(tables), "cost": np.mean(costs, axis=0)[-1]}
            layout["units"] = np.array([0.0, 1.0])
            if not np.isfinite(layout["table"]).all():
                raise DataError(f"{name} diverged: lower learning_rate")
        return layouts

    @property
    def _outputs(self) -> int:
        return 1

    def shapes(self) -> dict[str, Shape]:
        slots, each = len(self.fitted.arrays["levels"]), self._slot_size(self.width)
        layout = {"starts": (np.int64, self.width + 1), "scales": (float, self.width)}
        table = {"levels": (float, slots), "table": (np.float32, self._outputs, slots + 1, each)}
        return layout | table | {"cost": (float,), "units": (float, 2)}

    def check_indexes(self) -> None:
        starts, levels = self.fitted.arrays["starts"], self.fitted.arrays["levels"]
        if starts[0] != 0 or starts[-1] != len(levels) or (starts[1:] < starts[:-1]).any():
            raise ValueError("its features' slots are out of bounds")

    def details(self) -> list[str]:
        arrays = self.fitted.arrays
        size = f"{len(arrays['levels']):,} numbers and categories"
        return [size, f"mean loss {arrays['cost']:.6g} in the last epoch"]

    def _scores(self) -> Predictor:
        arrays, fields, outputs = self.fitted.arrays, self._fields(self.width), self._outputs
        given = [*(arrays[x] for x in _LAYOUT), 4 * self._padded_rank, fields]
        given += arrays["table"], outputs, *arrays["units"].tolist()
        steps = self.width * fields * self.rank * outputs
        return Predictor(interactions.scores, given, outputs, steps=steps, handles_nulls=True)


class FmRegressor(_Machine, Regressor, kind="fm_regressor"):
    """A factorisation machine: a linear model, plus a product of factors for each pair of features.

    It suits texts with many values, such as a user and an item, beside their side features. A
    NULL or an unseen text adds nothing, so a new user is scored by the rest. With `field_aware`, a
    feature has factors for each other feature. With `categorical`, numbers are categories too, as
    ids and `leaf_indices` are. Otherwise they are standardised, and so is the target. It takes
    `iterations` epochs of Adagrad, and `alpha` is the penalty on the weights that each row uses.

    Example:
        SELECT fit_fm_regressor(struct_pack(sym, day := dayname(date), open), close).cost FROM daily
    """

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        rows = self._interleaved(rows)
        starts, counts = rows.offsets[:-1], rows.counts
        centres = np.add.reduceat(rows.target, starts) / counts
        centred = rows.target - np.repeat(centres, counts)
        scales = np.sqrt(np.add.reduceat(centred * centred, starts) / counts)
        target = centred / np.repeat(np.where(scales, scales, 1), counts)
        fits = self._trained(rows, [target], SQUARED)
        for fit, centre, scale in zip(fits, centres, scales, strict=True):
            fit["units"] = np.array([centre, scale])
        return fits

    def predictor(self) -> Predictor:
        return self._scores()


class FmClassifier(_Machine, Classifier, kind="fm_classifier"):
    """A factorisation machine that predicts a class, such as a click, by the log loss.

    Its options are those of `fit_fm_regressor`. More than two classes get a machine each.

    Example:
        SELECT fit_fm_classifier(struct_pack(sym, day := dayname(date), volume), close > open,
                                 field_aware := true, rank := 4).cost
        FROM daily
    """

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        rows = self._interleaved(rows)
        classes = range(rows.classes) if rows.classes > 2 else [1]
        afford(8 * len(rows.target) * len(classes), self.declaration.name, "use fewer classes")
        return self._trained(rows, [(rows.target == k).astype(float) for k in classes], LOG)

    @property
    def _outputs(self) -> int:
        return outputs_for(len(self.classes()))

    def probabilities(self) -> Predictor:
        chances = probabilities_of(self._scores(), len(self.classes()), LOG)
        chances.handles_nulls = True
        return chances
