"""What holds for every model as a value."""

import contextlib

import numpy as np
import polars as pl
import pytest
from every_model import MODELS, examples, in_sql, small, small_options, target_of

import splaydb
from splaydb.engine.ml.methods import RowMethod
from splaydb.engine.ml.values import values_of
from splaydb.engine.registry import FUNCTIONS
from splaydb.ml import from_value, to_value

ROWS = examples()
ROW_METHODS = [each for each in FUNCTIONS.values() if isinstance(each, RowMethod)]


def fitted(kind):
    return small(kind).fit(ROWS.select("a", "b", "c"), target_of(kind) and ROWS[target_of(kind)])


def main_method(kind):
    return "predict" if hasattr(MODELS[kind], "predict") else "transform"


def assert_same(in_sql, in_python):
    if in_sql.dtype == pl.String:
        assert in_sql.to_list() == in_python.tolist()
    elif in_sql.dtype == pl.Int32:
        assert in_sql.fill_null(-1).to_list() == in_python.tolist()
    else:
        blank = np.full(in_python.shape[1:], np.nan)
        rows = [blank if row is None else np.array(row, float) for row in in_sql.to_list()]
        np.testing.assert_allclose(rows, in_python, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_crosses_between_sql_and_python_and_is_stored(kind, tmp_path):
    model, method = fitted(kind), main_method(kind)
    expected = getattr(model, method)(ROWS)
    again = from_value(to_value(model))
    assert (again.describe(), to_value(again)) == (model.describe(), to_value(model))
    np.testing.assert_array_equal(getattr(again, method)(ROWS), expected)

    arguments = ", ".join(filter(None, ["struct_pack(a, b, c)", target_of(kind)]))
    with splaydb.connect(tmp_path) as db:
        db.write("rows", ROWS)
        db.write("from_python", {"model": [to_value(model)]})
        fit = f"fit_{kind}({arguments}{in_sql(small_options(kind))})"
        db.sql(f"CREATE TABLE from_sql AS SELECT {fit} AS model FROM rows")
    with splaydb.connect(tmp_path) as db:
        for table in ("from_python", "from_sql"):
            found = db.sql(f"SELECT {method}(model, r) FROM rows r, {table} ORDER BY t").to_series()
            assert_same(found, expected)
            assert_same(found, getattr(from_value(db.sql(f"FROM {table}").item()), method)(ROWS))


def altered_arrays(array, rng):
    if isinstance(array, pl.Series):
        yield from (array[:0], array[:-1], array.append(pl.Series(map(str, range(300)))))
        return
    array = np.asarray(array)
    if array.dtype.kind == "f":
        odd = [0, -1, 1e9, 1e18, np.nan, np.inf]
    elif array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        odd = [0, 1, limits.min, limits.max, limits.max // 4, -1 if limits.min else 2]
    else:
        odd = [0, 1]
    for value in odd:
        yield np.full_like(array, value)
        for place in {0, array.size - 1, *rng.integers(array.size, size=2)} if array.size else ():
            changed = array.copy()
            changed.flat[place] = value
            yield changed
    yield array.astype(np.int8 if array.itemsize > 1 else np.float64)
    yield array[None]
    for axis in range(array.ndim):
        yield from (np.flip(array, axis), np.repeat(array, 2, axis))
        for kept in (0, array.shape[axis] // 2):
            yield array.take(np.arange(kept), axis)


def altered_fits(fit):
    rng = np.random.default_rng(0)
    for name, array in fit.arrays.items():
        copy = array.clone() if isinstance(array, pl.Series) else array
        for altered in altered_arrays(copy, rng):
            yield fit._replace(arrays=fit.arrays | {name: altered})
    for name, value in fit.options.items():
        others = [not value] if type(value) is bool else [1, 500] if type(value) is int else []
        yield from (fit._replace(options=fit.options | {name: other}) for other in others)
    yield fit._replace(features=(*fit.features, "y"), width=fit.width + 1)
    yield fit._replace(features=fit.features[:1], width=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_was_altered_and_sealed_again_is_refused_or_harmless(kind):
    """Kernels check no index, so one that is far outside its array ends the process."""
    refused = survived = 0
    for fit in altered_fits(fitted(kind).fitted):
        try:
            value = values_of(MODELS[kind], [fit])[0]
        except (TypeError, ValueError, OverflowError):  # its summary is no longer a number
            continue
        try:
            model = from_value(value)
            rows = model.rows_of(ROWS)
        except splaydb.DataError:
            refused += 1
            continue
        survived += 1
        model.describe()
        for method in ROW_METHODS:
            with contextlib.suppress(splaydb.Error):  # it is not for this model
                out = model.for_users_rows(method.of(model)(**method.options.checked({})))(rows)
                if method.name == "predict" and target_of(kind) == "label":
                    assert set(out[out == out]) <= set(range(len(model.classes())))
    assert survived and (refused or not fitted(kind).shapes())
