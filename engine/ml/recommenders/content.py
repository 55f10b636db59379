"""Recommending by what items are like, with a ridge regression for each user."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ...arrays import read_only
from ...errors import DataError
from ...features import Features, spread_names
from ...jit import kernel
from ...labels import Labels
from ...limits import afford
from ...options import Positive
from ...results import Like
from ..estimator import Arrays, Shape
from ..methods import model_method
from ..predictors import Predictor
from ..training import Examples
from .base import Ratings, Recommender, afford_steps, usable_rows
from .least_squares import solve_exactly
from .ranking import by_cosine, by_products, products
from .sparse import Sparse

_INTERCEPT = "(intercept)"


class ContentBased(Recommender, kind="content_based"):
    """Recommends by the items' features: a ridge regression of each user's ratings on them.

    The features are a struct of numbers, flags and texts, or a list of numbers, and are the same
    in all of an item's rows. A row with no user or no rating still makes its item known, so a
    LEFT JOIN from the items lets it recommend those that nobody has rated.

    Example:
        SELECT recommend(model, 'KO', k := 3) FROM (
            SELECT fit_content_based(struct_pack(day := dayname(date)), sym, date, close / open)
                   FILTER (sym <> 'KO' OR year(date) = 2020) AS model
            FROM daily
        )
    """

    alpha: Positive = 1.0

    columns: ClassVar[Mapping[str, type]] = {"features": Features, **Recommender.columns}
    undefined = "no row has features, a user, an item and a rating"

    def fit(self, X: Any, user: Any, item: Any, rating: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Learn from the item's features, a user, an item and a rating for each row."""
        return self.fit_columns(X, user, item, rating)

    def learn(
        self, features: Features, user: Labels, item: Labels, rating: np.ndarray
    ) -> tuple[Arrays, int] | None:
        if item.codes.min(initial=0) < 0 or np.isnan(features.values.min(initial=0)):
            known = (item.codes >= 0) & ~np.isnan(features.values).any(axis=1)
            features = features._replace(values=features.values[known])
            user, item, rating = user.take(known), item.take(known), rating[known]
        rated = item
        if (keep := usable_rows(user, item, rating)) is not None:
            user, rated, rating = (
                user.take(keep),
                item._replace(codes=item.codes[keep]),
                rating[keep],
            )
        if (ratings := Ratings.of_usable(user, rated, rating)) is None:
            return None
        table, names = self._table(features, item)
        cells, width = ratings.cells, table.shape[1] + 1
        job = f"{self.declaration.name}: {width:,} weights for each of {cells.size:,} users"
        afford(32 * (cells.size + width) * width, job, "use fewer features")
        afford_steps(cells.size * width**3 / 6, job, "use fewer features, or fit_fm_regressor")
        # Far from zero, sums of squares would lose digits. A median leaves flags sparse.
        centres = np.sort(table, axis=0)[(len(table) - 1) // 2]
        design = np.column_stack([np.ones(len(table)), table - centres])
        penalties = np.full(cells.size, self.alpha)
        weights = solve_exactly(cells, design, penalties, np.arange(width) > 0)
        weights[:, 0] -= (weights[:, 1:] * centres).sum(axis=1)
        return ratings.fit({"weights": weights, "table": table, "names": pl.Series(names)})

    def _table(self, features: Features, item: Labels) -> tuple[np.ndarray, list[str]]:
        """A row of numbers for each item, and the name of each column."""
        name, values = self.declaration.name, features.values
        if not values.shape[1]:
            raise DataError(f"{name} needs at least one feature")
        table = np.full((len(item.values), values.shape[1]), np.nan)
        given = np.ascontiguousarray(values), np.ascontiguousarray(item.codes, np.int64)
        row, column = _tabulate(read_only(given[0]), read_only(given[1]), table)
        if row >= 0:
            which = f"{features.label(column)} of the item {item.values[int(item.codes[row])]!r}"
            raise DataError(f"{name}: {which} differs between its rows")
        rows = Examples.of(np.array([0, len(table)]), features._replace(values=table))
        ((_, rows),) = rows.usable(takes_nulls=False).by_labels()
        names = spread_names(features.names, values.shape[1], rows.features.categories)
        if len(set(names)) < len(names):
            raise DataError(f"{name}: two features have the same name")
        return rows.training(takes_categories=False).features, names

    def shapes(self) -> dict[str, Shape]:
        width = len(self.fitted.arrays["names"])
        own = {"weights": (float, "users", width + 1), "table": (float, "items", width)}
        return super().shapes() | own | {"names": (pl.Series, width)}

    def check_indexes(self) -> None:
        super().check_indexes()
        if self.fitted.arrays["names"].dtype != pl.String:
            raise ValueError("its features' names are not text")

    def details(self) -> list[str]:
        return [*super().details(), f"features: {', '.join(self.fitted.arrays['names'])}"]

    @model_method("user_weights", [{"user": Like("first_user"), "feature": str, "weight": float}])
    def user_weights(self) -> pl.DataFrame:
        """The weight of each feature for each user of a content-based model, and the intercept.

        Example:
            SELECT unnest(user_weights(model), recursive := true) FROM (
                SELECT fit_content_based(struct_pack(year := year(date)), sym, date, close) AS model
                FROM daily
            )
        """
        weights, names = self.fitted.arrays["weights"], [_INTERCEPT, *self.fitted.arrays["names"]]
        users, features = np.indices(weights.shape).reshape(2, -1)
        columns = {"user": self.users_.gather(users), "feature": pl.Series(names).gather(features)}
        return pl.DataFrame(columns | {"weight": weights.ravel()})

    def _vectors(self) -> tuple[np.ndarray, np.ndarray, float]:
        table = self.fitted.arrays["table"]
        return self.fitted.arrays["weights"], np.column_stack([np.ones(len(table)), table]), 0.0

    def rating_of(self) -> Predictor:
        return products(*self._vectors())

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        return by_products(*self._vectors(), k, left_out)

    def alike(self, side: str, k: int) -> Predictor:
        arrays = self.fitted.arrays
        return by_cosine(arrays["table"] if side == "item" else arrays["weights"][:, 1:], k)


@kernel
def _tabulate(features: np.ndarray, items: np.ndarray, table: np.ndarray) -> tuple[int, int]:
    """Fill a table of NaN. Gives the first cell that differs from its item's, or -1 and -1."""
    for row in range(len(items)):
        item = np.uint64(items[row])
        for j in range(table.shape[1]):
            if table[item, j] != features[row, j]:
                if table[item, j] == table[item, j]:
                    return row, j
                table[item, j] = features[row, j]
    return -1, -1
