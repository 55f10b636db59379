"""From the arguments of a call of ours to columns of a flow.

DuckDB's own attempt says what is wrong with those that this does not take.
"""

from typing import Any

import numpy as np
import polars as pl

from ....engine.column_functions import Gathering
from ....engine.documents import Documents
from ....engine.errors import Error
from ....engine.features import Features
from ....engine.labels import Labels
from ....engine.reductions import Mergeable
from ....engine.registry import Function
from ...flows.arguments import Argument, Packed
from ..context import Context, Miss
from ..syntax import Node, arguments, built_in_name, options
from .relation import Relation
from .trees import identity

LISTS = ("list_value", "array_value")


def given_to(call: Node, function: Function, context: Context) -> tuple[list[Node], dict[str, Any]]:
    """The arguments, of which an optional one can come by name, and the checked options."""
    given, named = arguments(call), options(call)
    if len(named) + len(given) < len(call["arguments"]):
        raise Miss(f"{function.name} is given an option twice")
    if any("left" in each for each in given[len(function.required) :]):
        raise Miss(f"{function.name} is given a comparison, which may be meant for an option")
    is_whole = len(function.required) <= len(given) <= len(function.arguments)
    for name in function.arguments[len(given) :]:
        if name not in named:
            break
        given.append(named.pop(name))
    if not is_whole:
        raise Miss(f"{function.name} has the wrong number of arguments")
    try:
        return given, function.options.checked({n: context.option(x, n) for n, x in named.items()})
    except Error as error:
        raise Miss(str(error)) from None


def is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def is_label(dtype: Any) -> bool:
    """Whether a function would get the same labels through DuckDB."""
    if isinstance(dtype, pl.Datetime):
        return dtype.time_zone is None or dtype.time_unit != "ms"
    return (is_number(dtype) and dtype != pl.Int128) or dtype in (pl.String, pl.Date)


def argument(expression: Node, kind: type, relation: Relation) -> Argument:
    if kind is Features:
        return packed(expression, relation)
    dtype = relation.dtype(expression)
    if kind is Documents:
        suits = dtype in (pl.String, pl.List(pl.String), pl.List(pl.Int64))
    else:
        suits = is_label(dtype) if kind is Labels else is_number(dtype)
    if not suits or (kind is not np.ndarray and not relation.keeps_type(expression)):
        raise Miss(f"it is given {dtype} for {'numbers' if kind is np.ndarray else 'labels'}")
    return Argument(kind, (relation.column(expression),))


def packed(expression: Node, relation: Relation, has_spare: bool = False) -> Packed:
    """If it `has_spare` fields, which a model ignores, those can be of any type."""
    if (constructor := built_in_name(expression)) not in ("struct_pack", *LISTS):
        dtype: Any = relation.dtype(expression)
        if isinstance(dtype, pl.List | pl.Array) and is_number(dtype.inner):
            return Packed(Features, (relation.column(expression),), is_listed=True)
        raise Miss("its features are not spelled out as a struct or a list")
    features = [each["expression"] for each in expression["arguments"]]
    names = tuple(each["name"] for each in expression["arguments"])
    dtypes, is_list = list(map(relation.dtype, features)), constructor in LISTS
    if not features or (
        any(names) if is_list else len({x.lower() for x in names} - {""}) < len(names)
    ):
        raise Miss("it has no features, or they lack names of their own")
    if is_list and len(set(dtypes)) > 1:
        if (
            not (pl.Float64 in dtypes or all(x.is_integer() for x in dtypes))
            or pl.Boolean in dtypes
        ):
            raise Miss("its list of features rounds them to one type")
        cast = relation.context.syntax.expression
        pairs = zip(features, dtypes, strict=True)
        features = [cast("x::DOUBLE", x=x) if dtype.is_decimal() else x for x, dtype in pairs]
    texts = tuple(
        j
        for j, dtype in enumerate(dtypes)
        if dtype == pl.String and not is_list and relation.keeps_type(features[j])
    )
    suit = [is_number(dtype) or j in texts for j, dtype in enumerate(dtypes)]
    if not all(suit) and (is_list or not has_spare):
        raise Miss(f"it is given {dtypes[suit.index(False)]} for a number")
    columns = (relation.column(x) if does else "" for x, does in zip(features, suit, strict=True))
    return Packed(Features, tuple(columns), None if is_list else names, texts)


def sums_of(function: Gathering, taken: tuple[Argument, ...], chosen: Any) -> Mergeable | None:
    """What a fit of these arguments keeps in place of its rows, if it can."""
    features = taken[0] if taken else None
    if not isinstance(features, Packed) or features.texts or features.is_listed:
        return None
    described = Features(np.empty((0, features.width)), features.names, {})
    try:
        return function.mergeable(described, "weight" in function.arguments[: len(taken)], chosen)
    except Error as error:
        raise Miss(str(error)) from None


def check_target(features: Node, target: Node, relation: Relation) -> None:
    """That it is not among them, by its value or by its name."""
    named = {f.name.lower() for f in relation.fields if identity(f.expression) == identity(target)}
    for each in features.get("arguments", ()):
        if each["name"].lower() in named or identity(each["expression"]) == identity(target):
            raise Miss("its target is among its features")
