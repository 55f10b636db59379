"""Convolutional networks beside PyTorch, which is too large for the group of peers.

Run them with `uv run --with torch`. Without it, they have no peer.
"""

from importlib.util import find_spec
from typing import Any

import numpy as np

from splaydb import ml

from .harness import Race, case
from .learning import Sample, as_good
from .stores import Stores

_ROWS, _HELD_OUT, _CLASSES, _EPOCHS, _BATCH, _UNITS, _RATE = 10_000, 2000, 4, 2, 200, 64, 0.003


def _patterns_in_noise(*grid: int) -> Sample:
    """Each class has a pattern, which lies anywhere in the series or the image."""
    rng, rows = np.random.default_rng(0), _ROWS + _HELD_OUT
    patterns = rng.normal(0, 6 / len(grid), (_CLASSES, *[5] * len(grid)))
    X, y = rng.normal(size=(rows, *grid)), rng.integers(0, _CLASSES, rows)
    for row, label in zip(X, y, strict=True):
        row[tuple(slice(at, at + 5) for at in rng.integers(np.array(grid) - 4))] += patterns[label]
    X = X.reshape(rows, -1)
    return Sample(X[:_ROWS], y[:_ROWS], X[_ROWS:], y[_ROWS:])


class _Torch:
    """The same network, with a fused Adam. Singles are quickest with their channels last."""

    def __init__(self, grid: tuple[int, ...], filters: Any, window: int, kind: type) -> None:
        self.grid, self.filters, self.window, self.kind = (1, *grid)[-2:], filters, window, kind

    def _images(self, X: np.ndarray) -> Any:
        import torch

        return torch.from_numpy(X.astype(self.kind, copy=False)).reshape(len(X), 1, *self.grid)

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Torch":
        import torch
        from torch import nn

        torch.manual_seed(0)
        images, labels, layers = self._images(X), torch.from_numpy(y), []
        window, pool = ((n if self.grid[0] > 1 else 1, n) for n in (self.window, 2))
        for given, made in zip((1, *self.filters), self.filters, strict=False):
            layers += [nn.Conv2d(given, made, window), nn.MaxPool2d(pool), nn.ReLU()]
        points = nn.Sequential(*layers)(images[:1].float()).numel()
        layers += [nn.Flatten(), nn.Linear(points, _UNITS), nn.ReLU(), nn.Linear(_UNITS, _CLASSES)]
        layout = torch.channels_last if self.kind is np.float32 else torch.contiguous_format
        self.network = nn.Sequential(*layers).to(images.dtype, memory_format=layout)
        adam = torch.optim.Adam(self.network.parameters(), _RATE, fused=True)
        for _ in range(_EPOCHS):
            for batch in torch.randperm(len(X)).split(_BATCH):
                adam.zero_grad()
                nn.functional.cross_entropy(self.network(images[batch]), labels[batch]).backward()
                adam.step()
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            batches = self._images(X).split(_BATCH)
            return torch.cat([self.network(batch).argmax(1) for batch in batches]).numpy()

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        return (self.predict(X) == y).mean()


def _race(grid: tuple[int, ...], filters: tuple[int, ...], window: int, fits: bool = True) -> Race:
    sample = _patterns_in_noise(*grid)
    kinds = {"PyTorch": np.float32, "in doubles": np.float64} if find_spec("torch") else {}
    peers = {name: _Torch(grid, filters, window, kind) for name, kind in kinds.items()}
    options = {"filters": filters, "windows": window, "image_width": grid[1] if grid[1:] else None}
    ours = ml.NetworkClassifier(_UNITS, iterations=_EPOCHS, learning_rate=_RATE, **options)
    X, y = sample[:2]
    if fits:
        runners = {name: lambda peer=peer: peer.fit(X, y) for name, peer in peers.items()}
        return Race(lambda: ours.fit(X, y), runners, as_good(sample, 0.02))

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        assert (ours == y).mean() >= (theirs == y).mean() - 0.02

    for model in (ours, *peers.values()):
        model.fit(X, y)
    runners = {name: lambda peer=peer: peer.predict(X) for name, peer in peers.items()}
    return Race(lambda: ours.predict(X), runners, check)


@case
def filters_series(stores: Stores) -> Race:
    """16 and 16 filters of 5 points, for 2 epochs on 10,000 series of 128"""
    return _race((128,), (16, 16), 5)


@case
def filters_images(stores: Stores) -> Race:
    """8 and 16 filters of 3 by 3, for 2 epochs on 10,000 images of 28 by 28"""
    return _race((28, 28), (8, 16), 3)


@case
def filters_many(stores: Stores) -> Race:
    """the same with 32 and 64 filters"""
    return _race((28, 28), (32, 64), 3)


@case
def filters_predict(stores: Stores) -> Race:
    """the classes of those images, from 8 and 16 filters"""
    return _race((28, 28), (8, 16), 3, fits=False)
