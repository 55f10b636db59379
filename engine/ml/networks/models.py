"""Multilayer networks for classes and for numbers."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

from ...arrays import read_only
from ...errors import DataError, OptionError
from ...limits import afford
from ...options import Between, NonNegative, Positive, Seed, Share
from ..class_scores import outputs_for, probabilities_of
from ..estimator import Arrays, Shape
from ..losses import CROSS_ENTROPY, LOG, SQUARED, SQUARED_SIGMOID
from ..model import Model
from ..optimisers.driver import BatchSize, Iterations, Momentum, Objective, Settings, optimise
from ..optimisers.history import Optimised
from ..predictors import Predictor, squashed
from ..roles import Classifier, Regressor
from ..training import Training
from . import passes
from .layers import PLANES, layers_of, matrix_of, vector_of

Units = Annotated[int, Between(1, 10**6)]

_BLOCK_ROWS, _PREDICTED_ROWS = 256, 120
_ROWS_FOR_STATISTICS = 20_000


class _Network(Optimised, Model):
    layers: Units | tuple[Units, ...] = (100,)
    activation: Literal["relu", "leaky_relu", "prelu", "sigmoid", "tanh"] = "relu"
    start: Literal["glorot", "he", "uniform"] = "glorot"
    alpha: NonNegative = 1e-4
    l1_ratio: Share = 0.0
    dropout: Annotated[float, Between(0, 0.99)] = 0.0
    batch_norm: bool = False
    networks: Annotated[int, Between(1, 1000)] = 1
    standardize: bool = True
    fit_intercept: bool = True
    optimizer: Literal["adam", "adagrad", "momentum", "descent", "lbfgs"] = "adam"
    iterations: Iterations = 200
    tolerance: NonNegative = 1e-3
    learning_rate: Positive = 1e-3
    batch_size: BatchSize | None = 200
    momentum: Momentum = 0.9
    seed: Seed = 0

    takes_weights = True

    def check_options(self) -> None:
        name = self.declaration.name
        if self.dropout and self.optimizer == "lbfgs":
            raise OptionError(f"{name}: dropout needs a descent, such as optimizer := 'adam'")
        if self.batch_norm and self.batch_size == 1 and self.optimizer != "lbfgs":
            raise OptionError(f"{name}: batch_norm needs a batch_size above 1")

    def _sizes(self, width: int, outputs: int) -> list[int]:
        return [width, *((self.layers,) if isinstance(self.layers, int) else self.layers), outputs]

    def objective(self, width: int, outputs: int, loss: int) -> Objective:
        sizes, name = self._sizes(width, outputs), self.declaration.name
        layers, size = layers_of(sizes, self.activation, self.batch_norm, self.dropout)
        afford(64 * self.networks * size, name, "use smaller layers")
        starts, penalised = np.zeros((self.networks, size)), np.zeros(size)
        rng = np.random.default_rng(self.seed)
        for layer in layers:
            matrix_of(layer, penalised)[:, :-1] = 1
            fan = {"glorot": layer["inputs"] + layer["units"], "he": layer["inputs"], "uniform": 6}
            matrix = matrix_of(layer, starts)
            matrix[:] = rng.uniform(-1, 1, matrix.shape) * np.sqrt(6 / fan[self.start])
            matrix[..., -1] *= self.fit_intercept
            for vector, value in [("gains", 1.0), ("leaks", layer["leak"])]:
                if layer[vector]:
                    vector_of(layer, vector, starts)[:] = value
        scratch = PLANES * (sum(sizes[1:]) + len(layers))
        parts = passes.add_block, layers, loss, outputs, starts, penalised, _BLOCK_ROWS, scratch
        return Objective(name, *parts, penalises_each_batch=True)

    def _trained(self, rows: Training, outputs: int, loss: int) -> list[Any]:
        """The fits. Scaling and batch normalisation are folded into their weights."""
        objective = self.objective(rows.width, outputs, loss)
        found, layers = optimise(objective, Settings.of(self), rows), objective.model
        first = matrix_of(layers[0], found.points)
        first[:] = found.in_users_units(first)
        kept, fits = layers_of(self._sizes(rows.width, outputs), self.activation)[1], []
        for group in range(rows.size):
            own = slice(group * self.networks, (group + 1) * self.networks)
            features = rows.features[slice(*rows.offsets[group : group + 2])]
            for parameters in found.points[own] if self.batch_norm else ():
                _fold_normalisation(layers, parameters, features[:_ROWS_FOR_STATISTICS])
            # A network that stopped early keeps its last cost.
            steps = np.minimum(
                np.arange(found.iterations[own].max()), found.iterations[own, None] - 1
            )
            costs = np.take_along_axis(found.costs[own], steps, axis=1).mean(axis=0)
            history = self.history_arrays(costs, found.converged[own].all())
            fits.append({"weights": found.points[own, :kept].copy(), **history})
        return fits

    @property
    def _outputs(self) -> int:
        return 1

    def _layers(self) -> tuple[np.ndarray, int]:
        return layers_of(self._sizes(self.width, self._outputs), self.activation)

    def shapes(self) -> dict[str, Shape]:
        return super().shapes() | {"weights": (float, self.networks, self._layers()[1])}

    def _members(self) -> list[Predictor]:
        layers = self._layers()[0]
        return [_forward(layers, len(layers), each) for each in self.fitted.arrays["weights"]]

    def details(self) -> list[str]:
        arrays, sizes = self.fitted.arrays, self._sizes(self.width, self._outputs)
        ending = "" if arrays["converged"] else ", and still falling"
        return [
            f"{' → '.join(map(str, sizes))} units, {arrays['weights'].size:,} weights",
            f"cost {arrays['cost']:.6g} after {self.n_iter_:,} iterations{ending}",
        ]

    def _matrices(self) -> list[np.ndarray]:
        first = self.fitted.arrays["weights"][0]
        return [matrix_of(layer, first) for layer in self.as_fitted()._layers()[0]]

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The first network's weights for each layer, as inputs by units."""
        return [matrix[:, :-1].T for matrix in self._matrices()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases of each layer."""
        return [matrix[:, -1] for matrix in self._matrices()]


def _forward(layers: np.ndarray, depth: int, weights: np.ndarray) -> Predictor:
    """The weighted sums of the layer at that depth."""
    widest = max(layers["inputs"][0], layers["units"].max())
    parameters, units = [layers, depth, widest, weights], int(layers["units"][depth - 1])
    return Predictor(passes.predict, parameters, units, steps=len(weights), block=_PREDICTED_ROWS)


def _mean(members: list[Predictor]) -> Predictor:
    first, *others = members
    steps = first.steps * len(members)
    return first.then(passes.mean_of, len(others), *others, steps=steps) if others else first


def _fold_normalisation(layers: np.ndarray, parameters: np.ndarray, features: np.ndarray) -> None:
    for depth, layer in enumerate(layers[:-1], 1):
        sums, matrix = _forward(layers, depth, parameters)(features), matrix_of(layer, parameters)
        deviations = np.sqrt(sums.var(axis=0) + passes.VARIANCE_FLOOR)
        matrix[:, -1] -= sums.mean(axis=0)
        matrix *= (vector_of(layer, "gains", parameters) / deviations)[:, None]
        matrix[:, -1] += vector_of(layer, "shifts", parameters)


class NetworkClassifier(_Network, Classifier, kind="network_classifier"):
    """A multilayer network that predicts a class. `layers` has the sizes of the hidden layers.

    The `loss` 'cross_entropy' has a softmax output, and 'log' and 'squared' have a sigmoid for
    each class. `networks` trains several from different starts, and averages them. An iteration is
    an epoch, or a step of L-BFGS. `alpha` is as in scikit-learn's `MLPClassifier`.

    Example:
        SELECT fit_network_classifier(struct_pack(open, volume), close > open,
                                      layers := [8, 4], iterations := 5).cost
        FROM daily
    """

    loss: Literal["cross_entropy", "log", "squared"] = "cross_entropy"

    def _loss(self, classes: int) -> int:
        if self.loss == "squared":
            return SQUARED_SIGMOID
        return CROSS_ENTROPY if self.loss == "cross_entropy" and classes > 2 else LOG

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        return self._trained(rows, outputs_for(rows.classes), self._loss(rows.classes))

    @property
    def _outputs(self) -> int:
        return outputs_for(len(self.classes()))

    def probabilities(self) -> Predictor:
        classes = len(self.classes())
        return _mean([probabilities_of(m, classes, self._loss(classes)) for m in self._members()])


class NetworkRegressor(_Network, Regressor, kind="network_regressor"):
    """A multilayer network that predicts a number, by least squares.

    Its options are the classifier's. `standardize` also scales the target, and the cost is then in
    those units. The `output` 'sigmoid' suits a target from 0 to 1, which is left as it is.

    Example:
        SELECT fit_network_regressor(struct_pack(open), close, layers := [8], iterations := 5).cost
        FROM daily
    """

    output: Literal["linear", "sigmoid"] = "linear"

    def learn(self, rows: Training) -> Sequence[Arrays | None]:
        if self.output == "sigmoid":
            if rows.target.min() < 0 or rows.target.max() > 1:
                raise DataError(f"{self.declaration.name}: a sigmoid needs a target from 0 to 1")
            return self._trained(rows, 1, SQUARED_SIGMOID)
        if not self.standardize:
            return self._trained(rows, 1, SQUARED)

        def means(values: np.ndarray) -> np.ndarray:
            starts = rows.offsets[:-1]
            return np.add.reduceat(values * rows.weights, starts) / np.add.reduceat(
                rows.weights, starts
            )

        centres = means(rows.target) * self.fit_intercept
        centred = rows.target - np.repeat(centres, rows.counts)
        scales = np.sqrt(means(centred * centred))
        target = read_only(centred / np.repeat(np.where(scales, scales, 1), rows.counts))
        fits = self._trained(rows._replace(target=target), 1, SQUARED)
        last = layers_of(self._sizes(rows.width, 1), self.activation)[0][-1]
        for fit, centre, scale in zip(fits, centres, scales, strict=True):
            matrix = matrix_of(last, fit["weights"])
            matrix *= scale
            matrix[..., -1] += centre
        return fits

    def predictor(self) -> Predictor:
        members = self._members()
        return _mean([m.then(squashed) if self.output == "sigmoid" else m for m in members])
