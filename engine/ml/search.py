"""Choosing a model's options by their scores in cross-validation."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl

from ..arrays import from_arrow
from ..errors import OptionError
from ..options import Between, Seed
from ..results import array_of, arrow_type
from .by_name import Gap, ModelOrName, model_class, model_named
from .folds import Method
from .model import Model
from .training import Examples
from .validation import LOSSES, FoldCount, Scheme, Score, Validation, seeded

_MOST_TRIES = 100_000


class _Candidates:
    """The models that a search tries, and the options in which they differ."""

    def __init__(
        self, owner: str, model: Any, options: Mapping[str, Any], tries: int | None, seed: int
    ) -> None:
        known = model_class(owner, model).declaration.options
        varied = {name: x for name, x in options.items() if _lists_choices(known, name, x)}
        if not varied:
            examples = "alpha := [0.1, 1] or, for an option that takes a list, layers := [[4], [8]]"
            raise OptionError(f"{owner} needs a list of values to try, such as {examples}")
        self.models = [
            seeded(model_named(owner, model, {**options, **chosen}), model, seed)
            for chosen in _combinations(owner, varied, tries, seed)
        ]
        columns = {name: _column([getattr(m, name) for m in self.models]) for name in varied}
        self.kinds = {name: kind for name, (kind, _) in columns.items()}
        self.options = pl.DataFrame({name: values for name, (_, values) in columns.items()})


def _lists_choices(known: Any, name: str, value: Any) -> bool:
    """An option that is itself a list is varied by a list of lists."""
    try:
        known.checked({name: value})
    except OptionError:
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        return is_many or hasattr(value, "rvs")
    return False


def _combinations(
    owner: str, varied: Mapping[str, Any], tries: int | None, seed: int
) -> list[dict[str, Any]]:
    drawn = {name: x for name, x in varied.items() if hasattr(x, "rvs")}
    lists = {name: list(x) for name, x in varied.items() if name not in drawn}
    count, chance = math.prod(map(len, lists.values())), random.Random(seed)
    if not count or (tries is None and (drawn or count > _MOST_TRIES)):
        problem = f"can try from 1 to {_MOST_TRIES:,} combinations of listed values"
        raise OptionError(f"{owner} {problem}; random_search takes more, and distributions")
    if tries is None or (tries >= count and not drawn):
        numbers = range(count)
    elif drawn or count > 2**62:
        numbers = [chance.randrange(count) for _ in range(tries)]
    else:
        numbers = sorted(chance.sample(range(count), tries))
    combinations, generator = [], np.random.default_rng(seed)
    for number in numbers:
        chosen = {name: x.rvs(random_state=generator) for name, x in drawn.items()}
        for name, values in reversed(lists.items()):
            number, place = divmod(number, len(values))
            chosen[name] = values[place]
        combinations.append(chosen)
    return combinations


def _column(values: Sequence[Any]) -> tuple[Any, pl.Series]:
    """The kind of an option's values, and them. Those of mixed types become text."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {tuple} and len(inner := {type(x) for value in present for x in value}) == 1:
        kind, values = (
            list(inner),
            [x if x is None else pl.Series(x, dtype=next(iter(inner))) for x in values],
        )
    elif len(kinds) == 1 and tuple not in kinds:
        (kind,) = kinds
    else:
        kind, values = str, [x if x is None else str(x) for x in values]
    return kind, from_arrow(array_of(arrow_type(kind), values))


class _Search(Validation):
    def _candidates(self, options: Mapping[str, Any]) -> _Candidates:
        own = self.options.by_name
        tries = options.get("tries", own["tries"].default) if "tries" in own else None
        given = options["model"], self.models_options(options)
        return _Candidates(self.name, *given, tries, self.scheme(options).seed)

    def model(self, options: Mapping[str, Any]) -> Model:
        self.scheme(options).check(self.name, model := self._candidates(options).models[0])
        return model

    def fields(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return self._candidates(options).kinds | {"score": float, "deviation": float}


def _ranked(candidates: _Candidates, scheme: Scheme, examples: Examples) -> list[Any]:
    results: list[pl.DataFrame | None] = [None] * (len(examples.offsets) - 1)
    for groups, batch, cuts in scheme.batches(examples):
        scores, _ = scheme.scores_of(candidates.models, batch, cuts)
        for i, group in enumerate(groups[cuts.group[:: scheme.folds]].tolist()):
            own = scores[:, i * scheme.folds : (i + 1) * scheme.folds]
            summary = {"score": own.mean(axis=1), "deviation": own.std(axis=1)}
            best = (summary["score"] * (1 if scheme.score in LOSSES else -1)).argsort(kind="stable")
            results[group] = candidates.options.hstack(pl.DataFrame(summary, nan_to_null=True))[
                best
            ]
    return results


@_Search
def grid_search(
    examples: Examples,
    *,
    model: ModelOrName,
    folds: FoldCount = 5,
    method: Method = "ordered",
    gap: Gap = 1,
    score: Score | None = None,
    seed: Seed = 0,
    **options: Any,
) -> list[pl.DataFrame | None]:
    """`cross_validate` for each combination of the model's options that are given as lists.

    It gives a list of those options, the mean `score` of the folds and its standard `deviation`,
    with the best first. A combination that lacks a score on any fold gets NULL, and comes last.
    An option that takes a list, as `layers` does, is varied by a list of lists.

    Example:
        SELECT sym, grid_search(
            [open, volume], close, model := 'ridge', alpha := [0.1, 10, 1000] ORDER BY date
        )[1].alpha FROM daily GROUP BY sym
    """
    candidates = _Candidates("grid_search", model, options, None, seed)
    return _ranked(candidates, Scheme(folds, method, gap, score, seed), examples)


@_Search
def random_search(
    examples: Examples,
    *,
    model: ModelOrName,
    tries: Annotated[int, Between(1, _MOST_TRIES)] = 10,
    folds: FoldCount = 5,
    method: Method = "ordered",
    gap: Gap = 1,
    score: Score | None = None,
    seed: Seed = 0,
    **options: Any,
) -> list[pl.DataFrame | None]:
    """`grid_search` of only so many `tries` among the combinations, which `seed` draws.

    In Python, an option can also be one of SciPy's distributions.

    Example:
        SELECT random_search(
            [open], close, model := 'ridge', method := 'shuffled', tries := 5,
            alpha := [2 ** i FOR i IN range(20)], fit_intercept := [true, false]
        )[1] FROM daily
    """
    candidates = _Candidates("random_search", model, options, tries, seed)
    return _ranked(candidates, Scheme(folds, method, gap, score, seed), examples)
