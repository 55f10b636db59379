import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

import splaydb


def test_several_changes_are_one_version(db, t, rows, stored):
    version = db.version
    with db.transaction():
        db.write("t", rows((4, 9, "new", 7)))
        db.sql("DELETE FROM t WHERE v < 3")
        db.sql("CREATE TABLE u AS SELECT sum(v)::INT AS v FROM t")
        assert t.read()["v"].to_list() == [3, 4, 5, 6, 7]
        assert db.sql("SELECT v FROM t WHERE sym = 'new'").item() == 7
    assert (db.version, stored("t"), stored("u")) == (version + 1, [3, 4, 5, 6, 7], [25])
    assert sorted(db.history()["tables"][-1]) == ["t", "u"]


def test_other_threads_and_connections_see_nothing_until_the_end(db, t, rows):
    def seen(database):
        return database.tables, len(database["t"]), database.sql("FROM t").height

    with splaydb.connect(db.path) as other, ThreadPoolExecutor(1) as pool:
        with db.transaction():
            db.write("t", rows((4, 9, "a", 7)))
            db.write("u", {"x": [1]})
            assert pool.submit(seen, db).result() == seen(other) == (["t"], 6, 6)
        assert pool.submit(seen, db).result() == seen(other) == (["t", "u"], 7, 7)


def test_another_thread_waits_its_turn_and_is_not_rolled_back(db, t, rows, stored):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), db.transaction():
            db.write("t", rows((4, 9, "a", 7)))
            waiting = pool.submit(db.write, "t", rows((4, 9, "a", 8)))
            raise KeyError
        assert waiting.result() == 1
    assert stored() == [1, 2, 3, 4, 5, 6, 8]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt, FileNotFoundError])
def test_an_exception_undoes_everything(db, t, rows, stored, files, error):
    before = db.version, db.tables, t.schema, files()
    with pytest.raises(error), db.transaction():
        db.write("t", rows((4, 9, "undone", 7)), batch_id=1)
        db.sql("UPDATE t SET v = v / 2")
        db.sql("CREATE VIEW view AS FROM t")
        db.rename("t", "u")
        raise error
    assert (db.version, db.tables, t.schema, files()) == before
    assert not db.views
    assert db.write("t", rows((4, 9, "kept", 8)), batch_id=1) == 1
    assert (stored()[-1], stored(column="sym")[-1]) == (8, "kept")


def test_a_failed_call_undoes_only_itself(db, t, rows, stored):
    with db.transaction():
        db.write("t", rows((4, 9, "a", 7)))
        with pytest.raises(splaydb.Error):
            db.write("t", {"x": [1]}, mode="overwrite")
        with pytest.raises(splaydb.Error):
            db.sql("UPDATE t SET v = CASE WHEN v = 7 THEN error('no') ELSE 0 END")
        db.write("t", rows((4, 9, "a", 8)))
    assert stored() == [1, 2, 3, 4, 5, 6, 7, 8]


def test_an_inner_block_undoes_only_itself(db, stored):
    with db.transaction():
        db.write("t", {"k": ["a"], "v": [1]}, by="k")
        with pytest.raises(KeyError), db.transaction():
            db.write("t", {"k": ["b"], "v": [2]}, mode="overwrite")
            assert db.sql("FROM t").rows() == [("b", 2)]
            raise KeyError
        with db.transaction():
            db.write("t", {"k": ["c"], "v": [3]})
    assert (stored(column="k"), stored()) == (["a", "c"], [1, 3])
    assert db.check() == []


@pytest.mark.parametrize(("ending", "expected"), [("COMMIT", [6, 7]), ("ROLLBACK", [*range(1, 7)])])
def test_begin_in_sql(db, t, rows, stored, ending, expected):
    db.sql("BEGIN")
    db.sql("DELETE FROM t WHERE v < 6")
    db.write("t", rows((4, 9, "a", 7)))
    assert db.sql("SELECT sum(v) FROM t").item() == 13
    db.sql(ending)
    assert stored() == expected


def test_a_transaction_in_one_script(db, t, stored):
    version = db.version
    db.sql("BEGIN; DELETE FROM t WHERE v > 2; UPDATE t SET v = -v; COMMIT")
    assert (db.version, stored()) == (version + 1, [-1, -2])


@pytest.mark.parametrize("statement", ["COMMIT", "ROLLBACK"])
def test_an_ending_needs_a_beginning(db, t, refused, statement):
    refused(lambda: db.sql(statement), "transaction|BEGIN")


def test_closing_with_an_open_begin_rolls_back_and_says_so(db, t):
    db.sql("BEGIN; DELETE FROM t")
    with pytest.raises(splaydb.Error, match=r"rolled back|COMMIT"):
        db.close()
    with splaydb.connect(db.path) as again:
        assert len(again["t"]) == 6
        assert again.write("u", {"x": [1]}) == 1


def test_writing_through_a_second_connection_is_an_error_and_no_hang(db, t):
    with splaydb.connect(db.path) as other:
        with db.transaction():
            db.write("u", {"x": [1]})
            with pytest.raises(splaydb.Error, match="transaction"):
                other.write("u", {"x": [2]})
        other.write("u", {"x": [3]})
    assert db["u"].read()["x"].to_list() == [1, 3]


def test_a_script_that_fails_rolls_back_what_it_began(db, t, stored):
    with pytest.raises(splaydb.Error, match="nope"):
        db.sql("BEGIN; DELETE FROM t; SELECT nope; COMMIT")
    db.sql("DELETE FROM t WHERE v > 2")
    assert stored() == [1, 2]


def test_a_thread_that_ends_rolls_back_what_it_began(db, t, stored):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(db.sql, "BEGIN; DELETE FROM t").result()
    db.sql("DELETE FROM t WHERE v > 2")
    assert stored() == [1, 2]


def test_a_transaction_that_a_full_catalog_ended_cannot_go_on(db, t, rows, stored):
    with pytest.raises(splaydb.StoreError, match="whole transaction"), db.transaction():
        t.delete(keys="a")
        with pytest.raises(splaydb.StoreError, match="full"), db._commit("test") as commit:
            commit.records.execute("ROLLBACK")  # as SQLite does
            raise sqlite3.OperationalError("database or disk is full")
        with pytest.raises(splaydb.StoreError, match="whole transaction"):
            db.write("t", rows((1, 12, "c", 7)))
    assert (stored(), db.check()) == ([1, 2, 3, 4, 5, 6], [])


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_scan_is_outside_the_transaction(db, t, engine):
    with db.transaction():
        t.delete(keys="a")
        assert t.scan().collect(engine=engine).height == 6


def test_segments_that_were_rolled_back_are_forgotten(db, t, stored):
    db.sql("BEGIN; ALTER TABLE t RENAME v TO a_longer_name")
    t.compress()
    db.sql(f"FROM t AT (VERSION => {db.version}); ROLLBACK")
    t.compress()
    assert t.read()["v"].to_list() == stored() == [1, 2, 3, 4, 5, 6]
