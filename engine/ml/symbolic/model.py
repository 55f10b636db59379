"""Symbolic regression as a model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np

from ...budget import thread_count
from ...errors import OptionError
from ...limits import afford
from ...options import Between, Seed, Share
from ...parallel import parallel_map, stop_flag
from ...progress import progress
from ..estimator import Arrays, Shape
from ..methods import model_method
from ..predictors import Predictor
from ..roles import Regressor
from ..training import Training
from . import formulas
from .evolution import Settings, evolve, on_its_line
from .formulas import OPERATIONS, Operation


class SymbolicRegressor(Regressor, kind="symbolic_regressor"):
    """A formula of the features that fits the target, found by genetic programming.

    `model_formula` gives it as SQL. Formulas of up to `max_length` of the `operations`, features
    and constants evolve on `sample` rows, and the winner is chosen on all. Each is judged with its
    best slope and intercept, and each node must remove the share `parsimony` of the squared error.
    It stops early at a perfect fit.

    Division by 0 gives 1, 'sqrt' and 'log' drop the sign, log 0 is 0, and 'exp' stops at e¹⁰⁰.

    Example:
        SELECT fit_symbolic_regressor(struct_pack(open, volume), close, generations := 5).r2
        FROM daily
    """

    population: Annotated[int, Between(2, 1_000_000)] = 1000
    generations: Annotated[int, Between(1, 10**9)] = 40
    operations: tuple[Operation, ...] = ("add", "sub", "mul", "div")
    max_length: Annotated[int, Between(1, 500)] = 31
    parsimony: Share = 0.005
    sample: Annotated[int, Between(2)] = 2048
    seed: Seed = 0

    summary: ClassVar = {"r2": float}

    def check_options(self) -> None:
        if not self.operations:
            raise OptionError("fit_symbolic_regressor: the list of operations is empty")

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        size = 32 * self.population * self.max_length * min(rows.size, thread_count())
        afford(size, "such a population", "lower it, or max_length")
        codes = np.array(sorted(map(OPERATIONS.index, set(self.operations))))
        sizes = self.population, self.generations, self.max_length
        settings, stop = (
            Settings(*sizes, codes, self.parsimony, self.sample, self.seed),
            stop_flag(),
        )

        def fit(bounds: tuple[int, int]) -> Arrays | None:
            features, target = rows.features[slice(*bounds)], rows.target[slice(*bounds)]
            if len(target) < 2:
                return None
            shape = evolve(features, target, settings, stop, done)
            nodes = on_its_line(shape, _predictor(shape)(features)[:, 0], target)
            error, spread = (
                np.square(_predictor(nodes)(features)[:, 0] - target).mean(),
                target.var(),
            )
            return {
                "nodes": nodes,
                "r2": np.float64(1 - error / spread if np.ptp(target) else np.nan),
            }

        groups = list(pairwise(rows.offsets.tolist()))
        with progress("symbolic regression", rows.size * self.generations) as done:
            # Few groups each use every core.
            return (
                list(map(fit, groups))
                if rows.size < thread_count()
                else parallel_map(fit, groups, stop)
            )

    def shapes(self) -> dict[str, Shape]:
        return {"nodes": (float, "length", 2), "r2": (float,)}

    def check_indexes(self) -> None:
        formulas.check(self.fitted.arrays["nodes"], self.width)

    def predictor(self) -> Predictor:
        return _predictor(self.fitted.arrays["nodes"])

    @model_method("model_formula", str)
    def formula(self) -> str:
        """The formula of a symbolic regressor as SQL, which gives the numbers that `predict` does.

        Features that had no names are the elements of a list `x`.

        Example:
            SELECT model_formula(fit_symbolic_regressor(struct_pack(open), close, max_length := 7))
            FROM daily
        """
        names = ['"' + name.replace('"', '""') + '"' for name in self.fitted.features or ()]
        names = names or [f"x[{j + 1}]" for j in range(self.fitted.width)]
        features, categories = [], self.categories
        for j, name in enumerate(names):
            texts = [text.replace("'", "''") for text in categories.get(j, ())]
            features += [f"({name} = '{text}')::DOUBLE" for text in texts] or [f"{name}::DOUBLE"]
        return formulas.as_sql(self.fitted.arrays["nodes"], features)

    def details(self) -> list[str]:
        return [self.formula()]


def _predictor(nodes: np.ndarray) -> Predictor:
    return Predictor(formulas.predict, [nodes, len(nodes)], steps=len(nodes))
