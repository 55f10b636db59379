"""Fitting a model in Python to stored rows, by the query that does it in SQL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from ..engine.errors import DataError, OptionError, suggest
from ..engine.ml.estimator import Estimator
from ..engine.ml.values import from_value
from ..sql.native.logical import quoted
from ..sql.planner.tokens import Tokens

# Runs a query with those parameters.
Run = Callable[[str, Mapping[str, Any]], pl.DataFrame]
Columns = Mapping[str, str | Sequence[str] | None]


def fit(run: Run, model: Any, source: str, columns: Columns, unused: Sequence[str]) -> Any:
    """`source` is what follows FROM. By default, the `unused` columns are no features."""
    if not isinstance(model, Estimator):
        raise OptionError(f"fit takes a model, such as splaydb.ml.Ridge(), not {model!r}")
    function, options = model.declaration, model.checked().get_params()
    given = {name: x for name, x in columns.items() if x is not None}
    order = given.pop("order_by", None)
    if function.arguments == ("x",) and "target" in given:
        given["x"] = given.pop("target")
    if "features" in function.arguments and "features" not in given:
        taken = {name.lower() for x in given.values() for name in _names(x)}
        taken |= {name.lower() for name in unused}
        names = run(f"DESCRIBE FROM {source}", {})["column_name"]
        given["features"] = [name for name in names if name.lower() not in taken]
    kind = type(model).__name__
    for name in given.keys() - set(function.arguments):
        raise OptionError(f"{kind} takes no {name}. {suggest(name, function.arguments)}")
    for name in function.arguments[: max(len(given), len(function.required))]:
        if not given.get(name):
            raise OptionError(f"{kind} needs {name}: name its column, as in {name}='close'")
    arguments = [_argument(name, given[name]) for name in function.arguments[: len(given)]]
    if "features" in given and len(names := _names(given["features"])) == 1:
        described = run(f"DESCRIBE SELECT {quoted(names[0])} FROM {source}", {})
        if described["column_type"][0].endswith("]"):  # a list holds all the features
            arguments[0] = quoted(names[0])
    defaults = function.options.by_name
    chosen = {name: x for name, x in options.items() if x != defaults[name].default}
    arguments += [f"{quoted(name)} := $option_{name}" for name in chosen]
    clause = f" ORDER BY {', '.join(map(quoted, _names(order)))}" if order else ""
    query = f"SELECT {function.name}({', '.join(arguments)}{clause}) AS model FROM {source}"
    value = run(query, {f"option_{name}": x for name, x in chosen.items()}).item()
    if value is None:
        problem = getattr(model, "undefined", "too few of the rows are free of NULLs")
        raise DataError(f"{model!r} cannot be fitted: {problem}")
    vars(model).pop("labels_", None)
    vars(model)["fitted_"] = from_value(value).fitted
    return model


def source_of(text: Any) -> str:
    """A table's name or a query, as it stands after FROM."""
    if not isinstance(text, str):
        raise OptionError(
            f"fit takes a table or a query, not a {type(text).__name__}: "
            "for rows in memory, call the model's own fit"
        )
    tokens = Tokens(text)
    return f"({tokens.text()}\n)" if len(tokens) > 1 else quoted(text)


def _argument(name: str, columns: str | Sequence[str]) -> str:
    listed = ", ".join(map(quoted, _names(columns)))
    if name != "features" and not isinstance(columns, str):
        raise OptionError(f"{name} must name one column, not {columns!r}")
    return f"struct_pack({listed})" if name == "features" else listed


def _names(columns: Any) -> list[str]:
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"columns are given by their names, not as {type(columns).__name__}")
    return names
