import datetime as dt

import polars as pl
import pytest

DAY_TWO = {"start": "2024-01-02", "end": "2024-01-03"}


def test_replace_partitions_replaces_those_in_the_data(db, t, rows, stored):
    new = rows((1, 9, "z", 7), (4, 9, "a", 8))
    assert db.write("t", new, mode="replace_partitions") == 2
    assert stored() == [7, 3, 4, 5, 6, 8]


def test_replace_partitions_with_no_rows_removes_nothing(db, t, rows, stored):
    assert db.write("t", rows(), mode="replace_partitions") == 0
    assert stored() == [1, 2, 3, 4, 5, 6]


def test_replace_removes_a_half_open_range_for_all_keys(db, t, rows, stored):
    span = {"start": "2024-01-01 11:00", "end": "2024-01-03 11:00"}
    assert db.write("t", rows((1, 11, "a", 7)), mode="replace", **span) == 1
    assert stored() == [1, 7, 6]
    assert [day.day for day in t.partitions] == [1, 3]


def test_replace_with_no_rows_empties_the_range(db, t, rows, stored):
    assert db.write("t", rows(), mode="replace", **DAY_TWO) == 0
    assert stored() == [1, 2, 5, 6]


def test_the_range_of_replace_is_in_the_columns_zone(db, rows, stored):
    zone = {"timezone": "America/New_York"}
    db.write("t", rows((1, 23, "a", 1), (2, 23, "a", 2)), time="time", partition="day", **zone)
    db.write("t", rows((2, 22, "a", 3)), mode="replace", **DAY_TWO, **zone)
    assert stored() == [1, 3]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "replace_partitions"},
        {"mode": "replace", **DAY_TWO},
        {"mode": "overwrite"},
        {"mode": "upsert", "match": ["time"]},
    ],
)
def test_any_mode_can_make_the_table_and_be_run_again(db, rows, stored, options):
    for _ in range(2):
        assert db.write("t", rows((2, 9, "a", 1)), time="time", partition="day", **options) == 1
    assert stored() == [1]


def test_upsert_changes_matched_rows_and_adds_the_rest(db, t, rows, stored):
    new = rows((2, 11, "b", 40), (2, 11, "a", 7))
    assert db.write("t", new, mode="upsert", match=["time", "sym"]) == 2
    assert stored() == [1, 2, 3, 7, 40, 5, 6]


def test_an_upsert_of_no_frames_changes_nothing(db, t, stored):
    assert db.write("t", iter([]), mode="upsert", match="v") == 0
    assert stored() == [1, 2, 3, 4, 5, 6]


def test_a_matched_row_keeps_its_place_and_the_columns_that_the_data_lacks(db):
    db.write("t", {"t": [1, 1, 1], "id": [9, None, 7], "x": [1, 2, 3], "y": [4, 5, 6]}, time="t")
    new = {"t": [1, 1, 1], "id": [8, None, 9], "x": [30, 2.5, None]}
    db.write("t", new, mode="upsert", match=["id"])
    expected = [(9, None, 4), (None, 2.5, 5), (7, 3, 6), (8, 30, None)]
    assert db["t"].read().drop("t").rows() == expected


def test_upsert_can_move_a_row_to_another_partition_and_key(db, t, rows, stored):
    db.write("t", rows((3, 12, "c", 1)), mode="upsert", match=["v"])
    assert stored() == [2, 3, 4, 5, 6, 1]


def test_stored_duplicates_matter_only_where_upsert_looks(db, t, rows, stored, refused):
    db.write("t", rows((1, 10, "a", 1)))
    db.write("t", rows((2, 10, "a", 30)), mode="upsert", match=["time", "sym"])
    assert stored() == [1, 1, 2, 30, 4, 5, 6]
    for day, match in [(1, ["time", "sym"]), (2, ["v"])]:
        new = rows((day, 12, "c", 7))
        refused(lambda n=new, m=match: db.write("t", n, mode="upsert", match=m), "unique")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "merge"}, "mode"),
        ({"mode": "replace"}, "start"),
        ({"mode": "replace", "start": "2024-01-02"}, "end"),
        ({"mode": "replace", "start": "2024-01-02", "end": "2024-01-02 10:00"}, "outside"),
        ({"mode": "replace", "start": "2024-01-02 09:01", "end": "2024-01-03"}, "outside"),
        ({"mode": "replace", "start": "soon", "end": "2024-01-03"}, "soon"),
        (DAY_TWO, "start"),
        ({"match": ["v"]}, "match"),
        ({"mode": "upsert"}, "match"),
        ({"mode": "upsert", "match": []}, "match"),
        ({"mode": "upsert", "match": ["absent"]}, "absent"),
        ({"mode": "upsert", "match": ["v"]}, "unique"),
        ({"batch_id": 1.5}, "batch_id"),
    ],
)
def test_a_bad_mode_is_named(db, t, rows, refused, options, message):
    refused(lambda: db.write("t", rows((2, 9, "c", 7), (2, 10, "c", 7)), **options), message)


@pytest.mark.parametrize("batch_id", ["2024-01-04", 7, 0])
def test_a_batch_is_written_once_to_each_table(db, t, rows, stored, batch_id):
    new = rows((4, 9, "a", 7))
    assert db.write("t", new, batch_id=batch_id) == 1
    assert db.write("t", new, batch_id=batch_id) == 0
    assert db.write("t", new, batch_id=batch_id, mode="overwrite") == 0
    assert db.write("u", new, batch_id=batch_id) == 1
    assert stored() == [1, 2, 3, 4, 5, 6, 7]


def test_a_failed_batch_can_be_tried_again(db, t, rows, refused):
    new = rows((4, 9, "a", 7))
    refused(lambda: db.write("t", new.cast({"v": pl.String}), batch_id="x"), "'v'")
    assert db.write("t", new, batch_id="x") == 1


def test_batch_ids_follow_a_renamed_table_and_go_with_a_dropped_one(db):
    frame = {"d": [dt.date(2024, 1, 1)]}
    db.write("t", frame, batch_id=1)
    db.rename("t", "u")
    assert db.write("u", frame, batch_id=1) == 0
    db.drop("u")
    assert db.write("u", frame, batch_id=1) == 1
