"""Arrow's less usual layouts give the right values, or an error of ours."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import splaydb
from splaydb import ml

UNION = pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])])
RUNS = pa.RunEndEncodedArray.from_arrays([2], [1])


@pytest.mark.parametrize(
    "column",
    [UNION, RUNS, pa.ListArray.from_arrays([0, 1, 2], RUNS), pa.array([1, 2], pa.decimal256(20))],
    ids=["union", "runs", "lists of runs", "wide decimals"],
)
def test_a_type_that_polars_lacks_is_refused(db, column):
    table = pa.table({"x": column})
    for use in (
        lambda: db.write("t", table),
        lambda: db.write("t", {"x": column}),
        lambda: db.write("t", table.to_reader()),
        lambda: db.sql("FROM f", tables={"f": table.to_reader()}),
        lambda: ml.Linear().fit(table, [1, 2]),
    ):
        with pytest.raises(splaydb.DataError):
            use()


def test_an_empty_reader_keeps_its_types(db):
    db.write("t", pa.RecordBatchReader.from_batches(pa.schema({"x": pa.list_(pa.int8())}), []))
    assert db["t"].read().schema == {"x": pl.List(pl.Int8)}


def test_nulls_in_chunks_with_dictionaries_stay_null():
    plain = pa.chunked_array([[5, 7, None], [None, 7, 5]])
    coded, nan = plain.dictionary_encode(), np.nan
    x, table = np.array([[5.0], [7], [100], [200], [7], [5]]), pa.table({"x": coded})
    model = ml.Linear().fit(x, coded)
    for rows in (table, {"x": coded}):
        assert_allclose(model.predict(rows), [5, 7, nan, nan, 7, 5])
    with pytest.warns(UserWarning, match="column-vector"):
        assert_allclose(ml.Linear().fit(x, table).predict(x), x[:, 0])
    assert_array_equal(splaydb.series.diff(coded), splaydb.series.diff(plain))
    assert np.isnan(ml.Scaler().fit(x).inverse_transform(table)[2:4]).all()


def test_a_null_struct_hides_its_fields_and_a_dictionary_may_repeat_or_hold_null(db):
    hidden = pa.array([False, False, True, False, False, False])
    structs = pa.StructArray.from_arrays([pa.array(range(6))], ["n"], mask=hidden)
    keys = pa.DictionaryArray.from_arrays([0, 1, 3, 1, 4, 2], ["a", "b", "c", "a", None])
    table = pa.table({"s": structs, "k": keys})
    db.write("t", table, by="k")
    for source in ("t", "given"):
        query = f"SELECT k, count(*), sum(s.n) FROM {source} GROUP BY k ORDER BY k"
        found = db.sql(query, tables={"given": table}).rows()
        assert found == [("a", 2, 0), ("b", 2, 4), ("c", 1, 5), (None, 1, 4)]
