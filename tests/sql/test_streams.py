"""The frames of a stream have one schema, and end only with the rows."""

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


def test_closing_the_data_set_does_not_look_like_the_end():
    with splaydb.connect() as db:
        unread, begun, ended = (db.stream("FROM range(9)", rows=2) for _ in range(3))
        assert (next(begun).height, pl.concat(ended).height) == (2, 9)
    for stream in (unread, begun):
        with pytest.raises(splaydb.Error, match="closed before"):
            list(stream)
    assert not list(ended)
