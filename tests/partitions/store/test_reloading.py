"""Loading files into a table that may already have them."""

import gzip
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import splaydb
from splaydb.partitions.feeding import Feed

LAYOUT = {"time": "date", "by": "sym", "partition": "day"}


@pytest.fixture
def csv(tmp_path):
    def csv(name, day, v):
        path = tmp_path / "files" / f"{name}.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"date,sym,v\n2024-01-0{day},a,{v}\n")
        return path

    return csv


def summary(result):
    return result, *([Path(path).stem for path in each] for each in (result.loaded, result.skipped))


@pytest.mark.parametrize("options", [{}, {"mode": "append"}])
def test_a_rerun_loads_only_new_files(db, csv, stored, options):
    folder, version = csv("one", 1, 1).parent, db.version
    csv("two", 2, 2)
    result = db.load("t", folder, **LAYOUT, **options)
    assert isinstance(result, int) and isinstance(result.notes, list)
    assert (summary(result), db.version) == ((2, ["one", "two"], []), version + 1)
    csv("zero", 3, 3)
    with splaydb.connect(db.path) as again:
        assert summary(again.load("t", folder, **options)) == (1, ["zero"], ["one", "two"])
        assert again.load("t", folder, **options) == 0
    assert stored() == [1, 2, 3]


def test_a_file_is_known_by_its_content_and_to_one_table(db, csv):
    db.load("t", csv("one", 1, 1), **LAYOUT)
    assert summary(db.load("t", csv("copy", 1, 1))) == (0, [], ["copy"])
    assert db.load("u", csv("one", 1, 1), **LAYOUT) == 1


def test_equal_files_are_other_rows_if_their_names_give_the_date(db, tmp_path, csv):
    def fixing(name):
        (path := tmp_path / name).write_text("time,rate\n09:30:00,5.25\n")
        return path

    first = [fixing(f"fix_2024-01-0{day}.csv") for day in (2, 3)]
    assert db.load("t", [*first, fixing("replica_20240103.csv")], time="time") == 2
    later = db.load("t", [*first, fixing("copy_2024-01-02.csv"), fixing("fix_2024-01-04.csv")])
    assert summary(later)[:2] == (1, ["fix_2024-01-04"])
    assert db["t"].read()["time"].dt.day().to_list() == [2, 3, 4]
    assert db.load("u", [csv(f"export_2024-01-0{day}", 1, 1) for day in (2, 3)], **LAYOUT) == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mode": "append"}, [1, 9, 2]),
        ({"mode": "replace_partitions"}, [9, 2]),
        ({"mode": "replace", "start": "2024-01-01", "end": "2024-01-02"}, [9, 2]),
        ({"mode": "upsert", "match": ["date", "sym"]}, [9, 2]),
        ({"mode": "overwrite"}, [9]),
    ],
)
def test_a_changed_file_needs_a_mode(db, csv, stored, refused, options, expected):
    db.load("t", [csv("one", 1, 1), csv("two", 2, 2)], **LAYOUT)
    changed = csv("one", 1, 9)
    refused(lambda: db.load("t", changed), r"(?s)one\.csv.*mode")
    assert db.load("t", changed, **options) == 1
    assert db.load("t", changed) == 0
    assert db.load("t", changed, **options) == (options["mode"] != "append")
    assert stored() == expected


def test_files_of_one_load_do_not_replace_each_other(db, csv, stored):
    db.load("t", csv("old", 1, 1), **LAYOUT)
    db.load("t", [csv("one", 1, 2), csv("two", 1, 3)], mode="replace_partitions")
    assert stored() == [2, 3]


def test_a_failed_load_remembers_no_file(db, csv, refused):
    db.load("t", csv("one", 1, 1), **LAYOUT)
    good, bad = csv("two", 2, 2), csv("zero", "x", 3)
    refused(lambda: db.load("t", [good, bad]), r"zero\.csv")
    assert db.load("t", good) == 1


@pytest.mark.parametrize(
    "undo",
    [
        lambda db, _: db.restore(db.version - 1),
        lambda db, first: db.load("t", first, mode="overwrite"),
        lambda db, first: (db.drop("t"), db.load("t", first, **LAYOUT)),
    ],
)
def test_a_file_whose_load_was_undone_loads_again(db, csv, stored, undo):
    paths = [csv("one", 1, 1), csv("two", 2, 2)]
    for path in paths:
        db.load("t", path, **LAYOUT)
    undo(db, paths[0])
    assert (summary(db.load("t", paths)), stored()) == ((1, ["two"], ["one"]), [1, 2])


def test_gzipping_a_file_does_not_make_it_new(db, csv):
    db.load("t", path := csv("one", 1, 1), **LAYOUT)
    path.with_name("one.csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert summary(db.load("t", path.parent)) == (0, [], ["one", "one.csv"])


def test_copy_in_sql_skips_nothing(db, csv, stored):
    db.load("t", path := csv("one", 1, 1), **LAYOUT)
    db.sql(f"DELETE FROM t; COPY t FROM '{path}'")
    assert stored() == [1]


def test_a_load_says_how_many_rows_it_replaces(db, csv):
    db.load("t", [csv("one", 1, 1), csv("two", 1, 2), csv("three", 2, 3)], **LAYOUT)
    assert "replace 2 stored rows" in repr(db.load("t", csv("x", 1, 4), mode="replace_partitions"))


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_csv])
def test_hive_folders_give_columns_and_tell_equal_files_apart(db, tmp_path, write):
    for sym in ("007", "A%2FB"):
        (folder := tmp_path / "hive" / f"sym={sym}" / "date=2024-01-02").mkdir(parents=True)
        write(pl.DataFrame({"v": [1.5] * 200}), folder / "part")
    assert db.load("t", tmp_path / "hive", **LAYOUT) == 400
    assert db.sql("SELECT DISTINCT sym, date::TEXT, v FROM t ORDER BY 1").rows() == [
        ("007", "2024-01-02", 1.5),
        ("A/B", "2024-01-02", 1.5),
    ]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ('"1,5",1.200', "2,1.300", "a.csv has decimal commas.*b.csv"),
        ("2,1.300", '"1,5",1.200', "b.csv has decimal commas.*a.csv"),
        ("#VALUE!,1", "1.5,1", "a.csv, line 2, column 'x'.*not a number"),
        ("123,1", "007,1", "b.csv, line 2, column 'x'.*text_columns"),
    ],
)
def test_files_that_disagree_stop_the_load(db, tmp_path, first, second, message):
    for name, row in (("a", first), ("b", second)):
        (tmp_path / f"{name}.csv").write_text(f"date,x,y\n2024-01-02,{row}\n")
    with pytest.raises(splaydb.DataError, match=message):
        db.load("t", tmp_path / "*.csv", time="date")


def test_an_upsert_of_several_files_never_rounds_an_earlier_one(db, tmp_path, refused):
    db.write("t", {"k": [1], "v": [10]})
    for k, v in enumerate([1, 2**53 + 1, 0.5]):
        pl.DataFrame({"k": [k], "v": [v]}).write_parquet(tmp_path / f"{k}.parquet")
    refused(lambda: db.load("t", tmp_path / "*.parquet", mode="upsert", match="k"), "'v'")


@pytest.mark.parametrize("hashed_at_once", [7, 2**20])
@pytest.mark.parametrize("is_new", [True, False])
def test_a_file_that_grows_meanwhile_is_not_taken_for_loaded(
    db, csv, monkeypatch, hashed_at_once, is_new
):
    if not is_new:
        db.load("t", csv("first", 1, 1), **LAYOUT)
    path, read, version = csv("live", 2, 2), Feed.read, db.version

    def read_and_grow(*given):
        notes = read(*given)
        path.write_text(path.read_text() + "2024-01-03,a,3\n")
        return notes

    with monkeypatch.context() as patch:
        patch.setattr("splaydb.partitions.digests._HASHED_AT_ONCE", hashed_at_once)
        patch.setattr(Feed, "read", read_and_grow)
        with pytest.raises(splaydb.DataError, match=r"live\.csv changed while it was being loaded"):
            db.load("t", path, **LAYOUT)
    assert db.version == version
    assert [db.load("t", path, **LAYOUT), db.load("t", path)] == [2, 0]


def test_a_long_file_loads_while_python_ends(tmp_path):
    pl.DataFrame({"x": range(200_000)}).write_csv(path := tmp_path / "a.csv")
    script = """if True:
        import atexit, sys, splaydb
        db = splaydb.connect(sys.argv[1], threads=2)
        db.load("first", sys.argv[2])
        atexit.register(lambda: print(db.load("t", sys.argv[2]), db.load("t", sys.argv[2])))"""
    command = [sys.executable, "-c", script, tmp_path / "db", path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "200000 0\n"
