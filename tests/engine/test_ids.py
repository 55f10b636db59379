import datetime as dt

import numpy as np
import polars as pl
import pytest

from splaydb.engine.arrays import as_series
from splaydb.engine.ml.ids import Ids

LOW, HIGH = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    ("known", "others"),
    [
        (pl.Series([-128, 0, 5, 127], dtype=pl.Int8), [-129, 1, 128, LOW, HIGH]),
        (pl.Series([3, 4, 9], dtype=pl.UInt32), [2, 5, 10, -1, LOW, LOW + 3, HIGH]),
        (pl.Series([LOW, 7, HIGH]), [0, 8, LOW + 1, HIGH - 1]),
        (pl.Series([HIGH - 1, HIGH]), [LOW, LOW + 1, 0]),
        (pl.Series([1, 2**62], dtype=pl.UInt64), [0, -1]),
        (pl.Series([0.5, 2.0]), [1.0, float("nan")]),
        (pl.Series(["", "a", "longer than twelve bytes", "é"]), ["b", "longer than twelve byte"]),
        (pl.Series([dt.date(2020, 1, 1)]), [dt.date(2020, 1, 2)]),
    ],
)
def test_each_is_found_at_its_place(known, others):
    ids, places = Ids(known), {x: i for i, x in enumerate(known)}
    asked = [*others, *known, *others]
    assert ids.at(np.arange(len(known))[::-1], "x").equals(known.reverse(), check_dtypes=True)
    for given in (asked, pl.Series(asked)[1:], pl.Series([None, *asked]), asked * 3000, []):
        assert ids.places(given, "id").tolist() == [places.get(x, -1) for x in given]


@pytest.mark.parametrize("known", [["?", "a"], [1, 2]])
def test_a_masked_id_is_null(known):
    given = np.ma.array(known, mask=[True, False])
    assert Ids(pl.Series(known)).places(given, "id").tolist() == [-1, 1]


@pytest.mark.parametrize("kind", ["M8[ns]", "M8[D]", "m8[ns]", "u8", "f4", "U2", "?", "O"])
def test_a_mask_changes_no_type(kind):
    plain = np.array([7, 0, -1, 0, 3, 0]).astype(kind)[::2]
    found = as_series(np.ma.array(plain, mask=[True, False, False]), "id")
    assert found.equals(as_series(plain, "id").clone().scatter(0, None), check_dtypes=True)
