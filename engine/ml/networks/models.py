"""Multilayer networks for classes and for numbers."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np

from ...arrays import read_only
from ...errors import DataError, OptionError
from ...limits import afford
from ...options import Between, NonNegative, Positive, Seed, Share
from ..class_scores import outputs_for, probabilities_of
from ..estimator import Arrays, Fitted, Shape
from ..losses import CROSS_ENTROPY, LOG, SQUARED, SQUARED_SIGMOID
from ..model import Model
from ..optimisers.driver import BatchSize, Iterations, Momentum, Objective, Settings, optimise
from ..optimisers.history import Optimised
from ..predictors import Predictor, squashed
from ..roles import Classifier, Regressor
from ..training import Examples, Training
from . import passes
from .grids import OnGrid, Units, listed
from .layers import features_of, inputs_by_units, layers_of, matrix_of, place_scratch, vector_of
from .normalising import VARIANCE_FLOOR, fold

# The fewest rows, the most, and between those the most numbers that a layer may give for them.
_BLOCK, _PREDICTED, _SAMPLE = (32, 256, 2**21), (8, 120, 2**16), (256, 20_000, 2**24)


class _Network(OnGrid, Optimised, Model):
    layers: Units | tuple[Units, ...] = (100,)
    activation: Literal["relu", "leaky_relu", "prelu", "sigmoid", "tanh"] = "relu"
    start: Literal["glorot", "he", "uniform"] = "glorot"
    alpha: NonNegative = 1e-4
    l1_ratio: Share = 0.0
    dropout: Annotated[float, Between(0, 0.99)] = 0.0
    batch_norm: bool = False
    batch_renorm: bool = field(default=False, kw_only=True)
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
        super().check_options()
        name, searches = self.declaration.name, self.optimizer == "lbfgs"
        for option in ("dropout", "batch_renorm", "max_shift", "flip"):
            if getattr(self, option) and searches:
                raise OptionError(f"{name}: {option} needs a descent, such as optimizer := 'adam'")
        for option in ("batch_norm", "batch_renorm"):
            if getattr(self, option) and self.batch_size == 1 and not searches:
                raise OptionError(f"{name}: {option} needs a batch_size above 1")

    def fit_groups(self, examples: Examples) -> list[Fitted | None]:
        if self._has_grid and examples.features.categories:
            raise DataError(f"{self.declaration.name}: a series or an image has numbers, not text")
        return super().fit_groups(examples)

    def _layers_for(self, width: int, outputs: int, *vectors: str) -> tuple[np.ndarray, int]:
        steps = self._steps(width, [*listed(self.layers), outputs])
        return layers_of(steps, self.activation, *vectors)

    def objective(self, width: int, outputs: int, loss: int) -> Objective:
        name, normalises = self.declaration.name, self.batch_norm or self.batch_renorm
        vectors = ["gains", "shifts"] * normalises + ["means", "deviations"] * self.batch_renorm
        layers, size = self._layers_for(width, outputs, *vectors)
        layers["dropout"], layers["flip"] = self.dropout, self.flip
        layers["shift_across"] = self.max_shift
        layers["shift_down"] = self.max_shift if self.image_width else 0
        afford(64 * self.networks * size, name, "use smaller layers")
        starts, penalised = np.zeros((self.networks, size)), np.zeros(size)
        rng = np.random.default_rng(self.seed)
        for layer in layers:
            matrix_of(layer, penalised)[:, :-1] = 1
            fed = layer["units"] * max(layer["window_height"] * layer["window_width"], 1)
            fan = {"glorot": layer["inputs"] + fed, "he": layer["inputs"], "uniform": 6}
            matrix = matrix_of(layer, starts)
            matrix[:] = rng.uniform(-1, 1, matrix.shape) * np.sqrt(6 / fan[self.start])
            matrix[..., -1] *= self.fit_intercept
            for vector, value in [("gains", 1.0), ("deviations", 1.0), ("leaks", layer["leak"])]:
                if layer[vector]:
                    vector_of(layer, vector, starts)[:] = value
        room = _rows_for(layers, *_BLOCK), place_scratch(layers, (width + 1) * self._augments)
        return Objective(
            *(name, passes.add_block, layers, loss, outputs, starts, penalised, *room),
            penalises_each_batch=True,
            scaled_alike=self._grid(width).points,
            averaged=2 * int(layers["units"][:-1].sum()) * self.batch_renorm,
            products=_products(layers),
        )

    def _trained(self, rows: Training, outputs: int, loss: int) -> list[Any]:
        """The fits. Scaling and batch normalisation are folded into their weights."""
        objective = self.objective(rows.width, outputs, loss)
        found, layers = optimise(objective, Settings.of(self), rows), objective.model
        first = matrix_of(layers[0], found.points)
        first[:] = found.in_users_units(first, features_of(layers[0]))
        kept, fits = self._layers_for(rows.width, outputs)[1], []
        for group in range(rows.size):
            own = slice(group * self.networks, (group + 1) * self.networks)
            features = rows.features[slice(*rows.offsets[group : group + 2])]
            for parameters in found.points[own] if layers["gains"][0] else ():
                _fold_normalisation(layers, parameters, features)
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
        return self._layers_for(self.width, self._outputs)

    def shapes(self) -> dict[str, Shape]:
        return super().shapes() | {"weights": (float, self.networks, self._layers()[1])}

    def _members(self) -> list[Predictor]:
        layers = self._layers()[0]
        return [_forward(layers, len(layers), each) for each in self.fitted.arrays["weights"]]

    def details(self) -> list[str]:
        arrays, sizes = self.fitted.arrays, [str(self.width)]
        for step in self._steps(self.width, [*listed(self.layers), self._outputs]):
            sizes.append(f"{step.made.channels}" + f" of {step.made}" * any(step.window))
        ending = "" if arrays["converged"] else ", and still falling"
        return [
            f"{' → '.join(sizes)} units, {arrays['weights'].size:,} weights",
            f"cost {arrays['cost']:.6g} after {self.n_iter_:,} iterations{ending}",
        ]

    def _of_each_layer(self, read: Callable[[Any, np.ndarray], np.ndarray]) -> list[np.ndarray]:
        first = self.fitted.arrays["weights"][0]
        return [read(layer, matrix_of(layer, first)) for layer in self.as_fitted()._layers()[0]]

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The first network's weights for each layer, as inputs by units.

        Those of a convolution are channels by lines by columns by filters.
        """
        return self._of_each_layer(inputs_by_units)

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases of each layer."""
        return self._of_each_layer(lambda _, matrix: matrix[:, -1])


def _rows_for(layers: np.ndarray, fewest: int, most: int, numbers: int) -> int:
    """How many rows to take at once. The many points of a convolution call for fewer."""
    if (layers["points"] == 1).all():
        return most
    return min(max(numbers // int((layers["units"] * layers["points"]).max()) & -8, fewest), most)


def _products(layers: np.ndarray) -> int:
    sums = layers["units"] * layers["points"] * layers["pool_height"] * layers["pool_width"]
    return int(sums @ layers["inputs"])


def _forward(layers: np.ndarray, depth: int, weights: np.ndarray) -> Predictor:
    """The weighted sums of the layer at that depth."""
    first, outputs = layers[0], layers["units"] * layers["points"]
    widest = max(first["channels"] * first["height"] * first["width"], outputs.max())
    steps, block = _products(layers), _rows_for(layers, *_PREDICTED)
    parameters = layers, depth, widest, weights
    return Predictor(passes.predict, parameters, int(outputs[depth - 1]), steps=steps, block=block)


def _mean(members: list[Predictor]) -> Predictor:
    first, *others = members
    steps = first.steps * len(members)
    return first.then(passes.mean_of, len(others), *others, steps=steps) if others else first


def _fold_normalisation(layers: np.ndarray, parameters: np.ndarray, features: np.ndarray) -> None:
    # Equal rows lie side by side, so the first rows would be no fair sample.
    sample = np.ascontiguousarray(features[:: -(-len(features) // _rows_for(layers, *_SAMPLE))])
    for depth, layer in enumerate(layers[:-1], 1):
        if layer["means"]:
            means, deviations = (vector_of(layer, x, parameters) for x in ("means", "deviations"))
        else:
            sums = _forward(layers, depth, parameters)(sample)
            sums = sums.reshape(len(sample), layer["units"], layer["points"])
            means, deviations = sums.mean((0, 2)), np.sqrt(sums.var((0, 2)) + VARIANCE_FLOOR)
        fold(layer, parameters, means, deviations)


class NetworkClassifier(_Network, Classifier, kind="network_classifier"):
    """A multilayer network that predicts a class. `layers` has the sizes of the hidden layers.

    The `loss` 'cross_entropy' has a softmax output, and 'log' and 'squared' have a sigmoid for
    each class. `networks` trains several from different starts, and averages them. An iteration is
    an epoch, or a step of L-BFGS. `alpha` is as in scikit-learn's `MLPClassifier`.

    `filters` puts convolutions first, each with its `windows` and max `pooling`. They read the
    features as a series or, with `image_width`, as the lines of an image; one of the `channels`
    follows another. `max_shift` and `flip` move and mirror each row at random while it is learned.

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
        last = self._layers_for(rows.width, 1)[0][-1]
        for fit, centre, scale in zip(fits, centres, scales, strict=True):
            matrix = matrix_of(last, fit["weights"])
            matrix *= scale
            matrix[..., -1] += centre
        return fits

    def predictor(self) -> Predictor:
        members = self._members()
        return _mean([m.then(squashed) if self.output == "sigmoid" else m for m in members])
