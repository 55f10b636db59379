"""What every model of ratings has: its users and items, what each has seen, and the methods."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from ...arrays import recycled
from ...errors import DataError
from ...labels import Labels
from ...limits import afford
from ...options import Between
from ...registry import FUNCTIONS
from ...results import Like
from ..column_model import ColumnModel
from ..estimator import Arrays, Shape
from ..methods import id_method, model_method
from ..predictors import Predictor
from ..training import LARGEST, too_large
from .sparse import Sparse

Count = Annotated[int, Between(1, 10**6)]
_USER, _ITEM = Like("first_user"), Like("first_item")
# Multiplications, of which a core does about a billion a second when they are sparse.
_MOST_STEPS = 10**12


class Ratings(NamedTuple):
    """A row for each user and a column for each item."""

    cells: Sparse
    users: pl.Series
    items: pl.Series
    # The rows that went into it.
    used: int

    @classmethod
    def of(
        cls, user: Labels, item: Labels, rating: np.ndarray, adds_repeats: bool = False
    ) -> "Ratings | None":
        if (keep := usable_rows(user, item, rating)) is not None:
            user, item, rating = user.take(keep), item.take(keep), rating[keep]
        return cls.of_usable(user, item, rating, adds_repeats)

    @classmethod
    def of_usable(
        cls, user: Labels, item: Labels, rating: np.ndarray, adds_repeats: bool = False
    ) -> "Ratings | None":
        if not len(rating):
            return None
        if max(-rating.min(), rating.max()) >= LARGEST:
            raise too_large("the rating")
        shape = len(user.values), len(item.values)
        cells = Sparse.of(user.codes, item.codes, rating, shape, adds_repeats)
        return cls(cells, user.values, item.values, len(rating))

    def fit(self, learned: Arrays) -> tuple[Arrays, int]:
        cells, mean = self.cells, self.cells.values.mean()
        sizes = {"users": np.int64(cells.size), "items": np.int64(cells.width), "mean": mean}
        seen = {"offsets": cells.offsets, "seen": cells.columns}
        return {"user": self.users, "item": self.items} | sizes | seen | learned, self.used


def usable_rows(user: Labels, item: Labels, rating: np.ndarray) -> np.ndarray | None:
    """Which have no NULL, or None if that is all of them."""
    keep = (user.codes >= 0) & (item.codes >= 0) & (rating == rating)
    return None if keep.all() else keep


def afford_steps(steps: float, job: str, advice: str) -> None:
    if steps > _MOST_STEPS:
        raise DataError(f"{job} would take {steps:.1e} steps, and the limit is 1e+12: {advice}")


class Recommender(ColumnModel):
    """A subclass supplies `learn`, and the predictors `rating_of`, `best_items` and `alike`."""

    columns: ClassVar[Mapping[str, type]] = {"user": Labels, "item": Labels, "rating": np.ndarray}
    summary: ClassVar[Mapping[str, Any]] = {"users": int, "items": int, "mean": float}
    typed: ClassVar[Mapping[str, str]] = {_USER.name: "user", _ITEM.name: "item"}
    undefined = "no row has a user, an item and a rating"

    def fit(self, user: Any, item: Any, rating: Any) -> Self:
        """Learn from three columns: arrays, lists, or Polars or pandas series."""
        return self.fit_columns(user, item, rating)

    def shapes(self) -> dict[str, Shape]:
        ids = {"user": (pl.Series, "users"), "item": (pl.Series, "items")}
        seen = {"offsets": (np.int64, len(self.users_) + 1), "seen": (np.int32, "ratings")}
        return ids | seen | {"users": (np.int64,), "items": (np.int64,), "mean": (float,)}

    def check_indexes(self) -> None:
        if not len(self.users_) or not len(self.items_):
            raise ValueError("it has no users or no items")
        self.seen.check()

    def details(self) -> list[str]:
        seen = self.seen
        sizes = f"{seen.size:,} users, {seen.width:,} items, {len(seen.columns):,} rated pairs"
        return [f"{sizes} with a mean of {self.fitted.arrays['mean']:.6g}"]

    @property
    def users_(self) -> pl.Series:
        """Their ids, in ascending order."""
        return self.fitted.arrays["user"].alias("user")

    @property
    def items_(self) -> pl.Series:
        """The items of the fit."""
        return self.fitted.arrays["item"].alias("item")

    @property
    def seen(self) -> Sparse:
        arrays = self.fitted.arrays
        return Sparse(arrays["offsets"], arrays["seen"], np.empty(0), len(self.items_))

    def best_items(self, k: int, left_out: Sparse | None) -> Predictor:
        """A ranking of the items for a user."""
        raise NotImplementedError

    def alike(self, side: str, k: int) -> Predictor:
        """A ranking of the others for a "user" or an "item"."""
        raise NotImplementedError

    @id_method("predict_rating", ["user", "item"], float)
    def rating_of(self) -> Predictor:
        """A recommender's score for a user and an item, which is not clipped to the ratings' range.

        It is NULL for an id that the fit never saw: `coalesce(…, model.mean)` gives a fallback.
        In Python it is `predict`.

        Example:
            SELECT sym, date, predict_rating(model, sym, date)
            FROM daily, (SELECT fit_matrix_factorization(sym, date, ln(close)) AS model FROM daily)
        """
        raise NotImplementedError

    @id_method("recommend", ["user"], [{"item": _ITEM, "score": float}])
    def recommendations(self, *, k: Count = 10, include_seen: bool = False) -> Predictor:
        """The `k` items with the highest scores for a user, among those that the user has not seen.

        The best comes first, and of equal ones the lower id. It is NULL if there is none, or if the
        fit never saw the user.

        Example:
            SELECT unnest(recommend(model, 'KO', k := 3), recursive := true)
            FROM (SELECT fit_implicit_als(sym, date) AS model FROM daily WHERE close > open)
        """
        return self.best_items(k, None if include_seen else self.seen)

    @id_method("similar_items", ["item"], [{"other": _ITEM, "similarity": float}])
    def items_alike(self, *, k: Count = 10) -> Predictor:
        """The `k` other items that are most like an item, by cosine.

        It is the cosine of their factors, of their features, or of their centred ratings.

        Example:
            SELECT similar_items(fit_item_item(date, sym, close / open), 'KO', k := 3) FROM daily
        """
        return self.alike("item", k)

    @id_method("similar_users", ["user"], [{"other": _USER, "similarity": float}])
    def users_alike(self, *, k: Count = 10) -> Predictor:
        """The `k` other users who are most like a user, by cosine.

        It is the cosine of their factors, of their weights, or of their centred ratings.

        Example:
            SELECT similar_users(fit_user_user(sym, date, close / open), 'KO', k := 3) FROM daily
        """
        return self.alike("user", k)

    @model_method("recommend_all", [{"user": _USER, "rank": int, "item": _ITEM, "score": float}])
    def recommend_all(self, *, k: Count = 10, include_seen: bool = False) -> pl.DataFrame:
        """What `recommend` gives for every user, as one list, worked out on every core.

        Example:
            SELECT unnest(recommend_all(model, k := 3), recursive := true)
            FROM (SELECT fit_implicit_als(sym, date) AS model FROM daily WHERE close > open)
        """
        return self.recommend(k=k, include_seen=include_seen)

    def predict(self, user: Any, item: Any) -> np.ndarray:
        """The score of each pair, or NaN. Either can be one id, which goes with all the others."""
        users, items = self._codes("user", user), self._codes("item", item)
        if len({len(users), len(items)} - {1}) > 1:
            raise DataError(f"there are {len(users):,} users for {len(items):,} items")
        pairs = recycled((len(items) if len(users) == 1 else len(users), 2))
        pairs[:, 0], pairs[:, 1] = users, items
        return self._predictor("predict_rating")(pairs)[:, 0]

    def recommend(
        self, user: Any = None, *, k: int = 10, include_seen: bool = False
    ) -> pl.DataFrame:
        """Rows of user, rank, item and score: for one user, for several, or by default for all."""
        return self._rows("recommend", user, k=k, include_seen=include_seen)

    def similar_items(self, item: Any = None, *, k: int = 10) -> pl.DataFrame:
        """Rows of item, rank, other and similarity: for one item, for several, or for all."""
        return self._rows("similar_items", item, k=k)

    def similar_users(self, user: Any = None, *, k: int = 10) -> pl.DataFrame:
        """Rows of user, rank, other and similarity: for one user, for several, or for all."""
        return self._rows("similar_users", user, k=k)

    def _predictor(self, name: str, **options: Any) -> Predictor:
        """Making one costs far more than asking it about one user, so the latest is kept."""
        function: Any = FUNCTIONS[name]
        latest, options = self.derived(_latest_predictors), function.options.checked(options)
        used, predictor = latest.get(name, (None, None))
        if used != options:
            _, predictor = latest[name] = options, function.of(self.as_fitted())(**options)
        return predictor

    def _codes(self, side: str, ids: Any) -> np.ndarray:
        is_one = isinstance(ids, str) or not hasattr(ids, "__len__")
        known = self.ids(side)
        places = np.array([known.place(ids, side)]) if is_one else known.places(ids, side)
        return places if places.min(initial=0) >= 0 else np.where(places < 0, np.nan, places)

    def _rows(self, name: str, ids: Any, **options: Any) -> pl.DataFrame:
        function: Any = FUNCTIONS[name]
        side, ((other, like), (measure, _)) = function.arguments[1], function.returns[0].items()
        askers, candidates = self.ids(side), self.ids(self.typed[like.name])
        codes = np.arange(len(askers.values)) if ids is None else self._codes(side, ids)
        ranking = self._predictor(name, **options)
        job = f"the best {ranking.outputs // 2:,} for each of {len(codes):,} {side}s"
        afford(48 * len(codes) * ranking.outputs, job, f"lower k, or ask for fewer {side}s")
        afford_steps(len(codes) * ranking.steps / 4, job, f"ask for fewer {side}s")
        pairs = ranking(codes[:, None].astype(float)).reshape(len(codes), ranking.outputs // 2, 2)
        rows, ranks = np.nonzero(is_found := pairs[:, :, 0] >= 0)
        found, scores = pairs[:, :, 0][is_found].astype(int), pairs[:, :, 1][is_found]
        asked, ranks = askers.at(codes[rows].astype(int), side), pl.Series("rank", ranks + 1)
        return pl.DataFrame([asked, ranks, candidates.at(found, other), pl.Series(measure, scores)])


def _latest_predictors(_: Recommender) -> dict[str, Any]:
    return {}
