"""What holds for every model as a value."""

import contextlib

import numpy as np
import polars as pl
import pytest
from alterations import altered_fits
from every_model import MODELS, examples, in_sql, small, small_options, target_of

import splaydb
from splaydb.engine.ml.methods import RowMethod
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
def test_a_model_crosses_between_sql_and_python_and_is_stored(kind, tmp_path, monkeypatch):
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
        # A model that stays decoded serves other rows, on either path.
        monkeypatch.setattr("splaydb.sql.native.decoded._BYTES_WORTH_KEEPING", 0)
        for first, kernels in [(50, True), (0, False)]:
            query = f"SELECT {method}(model, r) FROM rows r, from_python WHERE t >= {first}"
            assert_same(db.sql(query, kernels=kernels).to_series(), expected[first:])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_was_altered_and_sealed_again_is_refused_or_harmless(kind):
    """Kernels check no index, so one that is far outside its array ends the process."""
    refused = survived = 0
    for fit in altered_fits(fitted(kind).fitted):
        try:
            value = to_value(MODELS[kind].of(fit))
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
