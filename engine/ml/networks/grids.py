"""Features that lie on a grid, as a series or an image, and the convolutions that shrink it."""

from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, NamedTuple

from ...errors import DataError, OptionError
from ...options import Between
from ..estimator import Estimator

Units = Annotated[int, Between(1, 10**6)]


class Grid(NamedTuple):
    """One channel follows another, each line by line. A series has one line."""

    channels: int
    height: int = 1
    width: int = 1

    @property
    def points(self) -> int:
        return self.height * self.width

    def __str__(self) -> str:
        return " by ".join(f"{n:,}" for n in self[1 + (self.height == 1) :])


class Step(NamedTuple):
    """A layer, from grid to grid. A dense one has no window, and gives a single point."""

    given: Grid
    made: Grid
    window: tuple[int, int] = 0, 0
    pool: tuple[int, int] = 1, 1

    @property
    def inputs(self) -> int:
        """How many numbers each of its sums takes."""
        return self.given.channels * (self.window[0] * self.window[1] or self.given.points)


class OnGrid(Estimator):
    _: KW_ONLY
    filters: Units | tuple[Units, ...] = ()
    windows: Units | tuple[Units, ...] = 3
    pooling: Units | tuple[Units, ...] = 2
    image_width: Units | None = None
    channels: Units = 1
    max_shift: Annotated[int, Between(0, 10**6)] = 0
    flip: bool = False

    def check_options(self) -> None:
        for name in ("windows", "pooling"):
            if len(self._for_each_convolution(name)) != len(listed(self.filters)):
                problem = f"{name} must be one number, or a list as long as filters"
                raise OptionError(f"{self.declaration.name}: {problem}")

    def _for_each_convolution(self, option: str) -> tuple[int, ...]:
        sizes = getattr(self, option)
        return (sizes,) * len(listed(self.filters)) if isinstance(sizes, int) else sizes

    @property
    def _augments(self) -> bool:
        return self.max_shift > 0 or self.flip

    @property
    def _has_grid(self) -> bool:
        return bool(self.filters or self.image_width or self.channels > 1 or self._augments)

    def _grid(self, features: int) -> Grid:
        if not self._has_grid:
            return Grid(features)
        name, (points, spare) = self.declaration.name, divmod(features, self.channels)
        if spare:
            raise DataError(f"{name}: {features:,} features are not {self.channels:,} channels")
        width = self.image_width or points
        if points % width:
            raise DataError(f"{name}: {points:,} points are not an image that is {width:,} wide")
        grid = Grid(self.channels, points // width, width)
        if self.max_shift >= (min(grid[1:]) if self.image_width else width):
            raise DataError(
                f"{name}: a max_shift of {self.max_shift:,} leaves none of {grid} points"
            )
        return grid

    def _steps(self, features: int, dense: list[int]) -> list[Step]:
        """The convolutions, and then dense layers of those sizes."""
        grid, steps = self._grid(features), []
        sizes = map(self._for_each_convolution, ("windows", "pooling"))
        for filters, window, pool in zip(listed(self.filters), *sizes, strict=True):
            tall, deep = (window, pool) if self.image_width else (1, 1)
            made = Grid(
                filters, (grid.height - tall + 1) // deep, (grid.width - window + 1) // pool
            )
            if min(made) < 1:
                points = f"{grid.height:,} by {grid.width:,}" if self.image_width else grid
                raise DataError(
                    f"{self.declaration.name}: convolution {len(steps) + 1} gets {points} points, "
                    f"too few for windows of {window:,} and pooling of {pool:,}"
                )
            steps.append(Step(grid, made, (tall, window), (deep, pool)))
            grid = made
        return steps + [Step(*pair) for pair in pairwise([grid, *map(Grid, dense)])]


def listed(sizes: int | tuple[int, ...]) -> tuple[int, ...]:
    return (sizes,) if isinstance(sizes, int) else sizes
