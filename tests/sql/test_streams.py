"""The frames of a stream have one schema."""

import polars as pl
import pytest

import splaydb
from splaydb.sql.collecting import ROWS_AT_ONCE

WIDE_IN_ONE = "SELECT CASE WHEN range = {} THEN 1::HUGEINT << 70 ELSE range END AS x FROM range({})"


def test_a_wide_integer_in_one_frame_only(db):
    rows = ROWS_AT_ONCE.get() + 1
    frames = list(db.stream(WIDE_IN_ONE.format(0, rows)))
    assert len(frames) > 1 and {frame["x"].dtype for frame in frames} == {pl.Int128}
    assert pl.concat(frames)["x"].sum() == 2**70 + sum(range(rows))
    with pytest.raises(splaydb.QueryError, match="'x' outgrows the Int64 of the earlier frames"):
        list(db.stream(WIDE_IN_ONE.format(rows - 1, rows)))
