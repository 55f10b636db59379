"""Changing stored tables and views from SQL."""

import datetime as dt

import polars as pl
import pytest

import splaydb


@pytest.mark.parametrize(
    ("statement", "count", "expected"),
    [
        ("INSERT INTO t VALUES ('2024-01-01 10:00', 'a', 7)", 1, [1, 7, 2, 3, 4, 5, 6]),
        ("INSERT INTO t (sym, time) VALUES ('c', '2024-01-01')", 1, [1, 2, None, 3, 4, 5, 6]),
        (
            "INSERT INTO t BY NAME SELECT -v AS v, sym, time FROM t WHERE v = 6",
            1,
            [*range(1, 7), -6],
        ),
        ("INSERT INTO t AS x (sym, time,) VALUES ('c', '2024-01-04')", 1, [*range(1, 7), None]),
        (
            "INSERT INTO t SELECT time, sym, 7 FROM t JOIN (SELECT 6 AS conflict) ON conflict = v",
            1,
            [*range(1, 8)],
        ),
        ("UPDATE t SET v = k, FROM range(1) r(k), WHERE v = 1", 1, [0, 2, 3, 4, 5, 6]),
        ("UPDATE t AS set SET v = 0 WHERE set.v = 1", 1, [0, 2, 3, 4, 5, 6]),
        ("WITH t AS (SELECT 1) DELETE FROM main.t WHERE v IN (FROM t)", 1, [2, 3, 4, 5, 6]),
        ("DELETE FROM t WHERE v % 3 = 0", 2, [1, 2, 4, 5]),
        ("DELETE FROM t WHERE nullif(v, 1) < 3", 1, [1, 3, 4, 5, 6]),
        ("DELETE FROM t WHERE false", 0, [1, 2, 3, 4, 5, 6]),
        ("DELETE FROM t AS x WHERE x.v = (SELECT max(v) FROM t)", 1, [1, 2, 3, 4, 5]),
        ("DELETE FROM t USING (VALUES ('a'), ('a')) s(k) WHERE sym = k", 3, [2, 4, 6]),
        ("DELETE FROM t", 6, []),
        ("UPDATE t SET v = -v WHERE sym = 'b'", 3, [1, -2, 3, -4, 5, -6]),
        ("UPDATE t SET v = NULL WHERE v > 4", 2, [1, 2, 3, 4, None, None]),
        ("UPDATE t SET v = 2.5 WHERE v = 2", 1, [1, 2.5, 3, 4, 5, 6]),
        ("UPDATE t SET v = w FROM (VALUES (2, 0)) s(k, w) WHERE v = k", 1, [1, 0, 3, 4, 5, 6]),
        ("UPDATE t SET sym = 'c' WHERE v = 1", 1, [2, 1, 3, 4, 5, 6]),
        ("UPDATE t SET time = time + INTERVAL 36 HOUR WHERE sym = 'a'", 3, [2, 1, 4, 3, 6, 5]),
    ],
)
def test_changing_rows(db, t, stored, statement, count, expected):
    assert db.sql(statement).to_dicts() == [{"Count": count}]
    assert stored() == expected


def test_an_update_reads_the_old_values_and_keeps_the_order_of_ties(db):
    db.write("t", {"t": [1, 1, 1], "a": [3, 1, 2], "b": [6, 4, 5]}, time="t")
    db.sql("UPDATE t SET a = b, b = a WHERE a = $a", {"a": 3})
    assert db["t"].read().rows() == [(1, 6, 3), (1, 1, 4), (1, 2, 5)]


def test_truncate_keeps_the_definition(db, t, stored):
    schema = t.schema
    db.sql("TRUNCATE t")
    assert (stored(), t.partitions, t.schema, t.by) == ([], [], schema, "sym")


def test_create_table_from_columns(db, stored):
    db.sql(
        "CREATE TABLE t (d DATE, sym TEXT, v INT) WITH (time = 'd', by = 'sym', partition = 'day')"
    )
    assert stored() == []
    db.sql("INSERT INTO t VALUES ('2024-01-02', 'b', 1), ('2024-01-02', 'a', 2)")
    assert dict(db["t"].schema) == {"d": pl.Date, "sym": pl.String, "v": pl.Int32}
    assert (stored(), db["t"].partitions) == ([2, 1], [dt.date(2024, 1, 2)])


def test_alter_table(db, t, stored):
    db.sql("ALTER TABLE t ADD COLUMN x DOUBLE")
    db.sql("ALTER TABLE t ADD y TEXT")
    db.sql('ALTER TABLE t RENAME COLUMN v TO "my v"')
    db.sql("ALTER TABLE t DROP COLUMN y")
    db.sql("ALTER TABLE t RENAME TO u")
    assert (db.tables, db["u"].columns) == (["u"], ["time", "sym", "my v", "x"])
    assert (db["u"].schema["x"], stored("u", "my v")) == (pl.Float64, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE IF NOT EXISTS t (x INT)",
        "DROP TABLE IF EXISTS absent",
        "DROP VIEW IF EXISTS absent",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS v INT",
        "ALTER TABLE t DROP COLUMN IF EXISTS absent",
    ],
)
def test_statements_with_nothing_to_do(db, t, stored, statement):
    db.sql(statement)
    assert stored() == [1, 2, 3, 4, 5, 6]


def test_views_are_stored_and_follow_their_tables(db, t, rows):
    db.sql("CREATE VIEW a AS FROM t WHERE sym = 'a'")
    db.sql("CREATE VIEW total (n) AS SELECT sum(v) FROM a")
    with splaydb.connect(db.path) as again:
        again.write("t", rows((4, 9, "a", 7)))
        assert (again.tables, sorted(again.views)) == (["t"], ["a", "total"])
        assert sorted(again.sql("SHOW TABLES")["name"]) == ["a", "t", "total"]
        assert again.sql("SELECT n FROM total").item() == 16
        again.sql("CREATE OR REPLACE VIEW a AS FROM t WHERE sym = 'b'")
        assert db.sql("FROM total").item() == 12
        again.sql("DROP VIEW total")
    assert list(db.views) == ["a"]
    with pytest.raises(splaydb.Error, match="total"):
        db.sql("FROM total")


def test_a_view_cannot_rest_on_what_will_be_gone(db, refused):
    db.sql("CREATE TEMP TABLE scratch AS SELECT 1 AS x")
    refused(lambda: db.sql("CREATE VIEW w AS FROM scratch"), "scratch")
    tables = {"prices": pl.DataFrame({"x": [1]})}
    refused(lambda: db.sql("CREATE VIEW w AS FROM prices", tables=tables), "prices")


def test_a_table_cannot_take_the_name_of_a_view(db, t, refused):
    db.sql("CREATE VIEW w AS FROM t")
    refused(lambda: db.write("W", {"x": [1]}), "view")
    refused(lambda: db.rename("t", "w"), "view")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_copy_out_and_in(db, t, stored, tmp_path, name):
    db.sql(f"COPY t TO '{tmp_path / name}'")
    db.sql(f"COPY t FROM '{tmp_path / name}'")
    assert stored() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]


@pytest.mark.parametrize(
    ("statement", "parameters"),
    [
        (
            "UPDATE t SET v = $from WHERE v = $where + $returning",
            {"from": 9, "where": 3, "returning": 1},
        ),
        ("UPDATE t SET v = $1 WHERE v = ? + ?", [9, 3, 1]),
        ("UPDATE t SET v = ?2 WHERE v = ?1 + ?", [3, 9, 1]),
    ],
)
def test_parameters_of_any_spelling(db, t, stored, statement, parameters):
    db.sql(statement, parameters)
    assert stored() == [1, 2, 3, 9, 5, 6]


def test_explaining_a_script_runs_none_of_it(db, t, refused):
    refused(lambda: db.explain("FROM t; DELETE FROM t"), "one statement")


def test_copy_adds_no_columns(db, refused, tmp_path):
    db.write("n", {"a": [1], "b": [2]})
    (path := tmp_path / "headless.csv").write_text("3,4\n5,6\n")
    refused(lambda: db.sql(f"COPY n FROM '{path}'"), "by name")


@pytest.mark.parametrize("quoting", ["$${}$$", "$a${}$a$", "E'{}'"])
def test_any_kind_of_string_gives_a_name(db, tmp_path, quoting):
    (path := tmp_path / "n.csv").write_text("generated\n1\n")
    db.sql(f"CREATE TABLE {quoting.format('n')} (generated INT); CREATE VIEW w AS FROM n")
    db.sql(f"COPY n FROM {quoting.format(path)}")
    assert db.sql(f"FROM query({quoting.format('FROM w')})").rows() == [(1,)]


def test_a_tuple_fills_a_struct_by_position(db):
    db.sql("CREATE TABLE n (s STRUCT(a INT, b INT), many STRUCT(a INT, b INT)[])")
    db.sql("INSERT INTO n (s) VALUES ((1, 2)); UPDATE n SET many = [(3, 4)]")
    assert db["n"].read().rows() == [({"a": 1, "b": 2}, [{"a": 3, "b": 4}])]


def test_the_query_of_a_change_runs_once(db, stored):
    db.sql("CREATE TABLE n (v BIGINT); CREATE TEMP SEQUENCE ids")
    db.sql("INSERT INTO n VALUES (nextval('ids')); UPDATE n SET v = 10 * v + nextval('ids')")
    assert stored("n") == [12]
    db.sql("CREATE TEMP TABLE staged AS SELECT 3 AS v")
    db.sql("WITH moved AS (DELETE FROM staged RETURNING v) INSERT INTO n FROM moved")
    assert (stored("n"), db.sql("FROM staged").height) == ([12, 3], 0)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE u (x INT PRIMARY KEY)", "(?i)constraint|primary key"),
        ("CREATE TABLE u (x INT NOT NULL)", "(?i)constraint|not null"),
        ("CREATE TABLE u (x INT, CHECK (x > 0))", "(?i)constraint|check"),
        ("CREATE TABLE u (x INT DEFAULT 1)", "(?i)default"),
        ("CREATE TABLE u (x INT) WITH (time = 'absent')", "absent"),
        ("CREATE TABLE t (x INT)", "exists|already"),
        ("CREATE VIEW t AS SELECT 1", "exists|already|table"),
        ("CREATE VIEW w AS FROM absent", "absent"),
        ("ALTER TABLE t ADD COLUMN x INT DEFAULT 1", "(?i)default"),
        ("ALTER TABLE t DROP COLUMN sym", "sym"),
        ("INSERT INTO t (sym, v) VALUES ('a', 1)", "time"),
        ("UPDATE t SET time = NULL WHERE v = 6", "time"),
        ("UPDATE t SET absent = 1", "absent"),
        ("UPDATE t SET v = 'text'", "text|'v'"),
        ("DELETE FROM absent", "absent"),
        ("DELETE FROM t WHERE absent = 1", "absent"),
        ("DROP VIEW t", "(?i)view"),
        ("ALTER VIEW t RENAME TO u", "no view"),
        ("CREATE TABLE u (x INT, y INT GENERATED ALWAYS AS (x))", "GENERATED"),
        ("INSERT INTO t BY NAME (time, sym) SELECT time, sym FROM t", "not both"),
        ("WITH t AS (FROM t WHERE v = 1) DELETE FROM t", "CTE"),
        ("WITH t AS (FROM t WHERE v = 1) UPDATE t SET v = 0", "CTE"),
        ("WITH c AS (INSERT INTO t FROM t) DELETE FROM t", "plain"),
        ("DELETE FROM t USING (SELECT k FROM range(3) r(k) WHERE v > 0)", '"v"'),
        ("UPDATE t SET v = row_number() OVER () WHERE sym = 'a'", "window"),
        ("UPDATE t SET v = unnest(range(v % 2))", "unnest"),
        ("BEGIN READ ONLY; DELETE FROM t; COMMIT", "READ ONLY"),
        ("ALTER TABLE t ALTER v SET NOT NULL", None),
        ("CREATE INDEX i ON t (v)", None),
        ("CREATE SCHEMA s", None),
        ("CREATE SEQUENCE s", None),
        ("CREATE TYPE side AS ENUM ('buy', 'sell')", None),
        ("COMMENT ON TABLE t IS 'trades'", None),
    ],
)
def test_what_is_wrong_or_would_be_lost_is_refused(db, t, refused, statement, message):
    refused(lambda: db.sql(statement), message)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE n SET v = CASE WHEN v = 2 THEN 7.0 ELSE v END", [2**53 + 1, 7]),
        (f"INSERT INTO n VALUES ({2**60 + 1}), (3.0)", [2**53 + 1, 2, 2**60 + 1, 3]),
        ("UPDATE n SET v = CASE WHEN v = 2 THEN 7.5 ELSE v END", [2**53 + 1, 7.5]),
    ],
)
def test_large_integers_survive_beside_decimals(db, stored, statement, expected):
    db.write("n", {"v": [2**53 + 1, 2]})
    db.sql(statement)
    assert stored("n") == expected


@pytest.mark.parametrize(
    ("dtype", "whole", "cut"),
    [
        (pl.Date, "2024-01-04 00:00:00", "2024-01-04 15:30:00"),
        (pl.Date, "2024-01-04", "2024-01-04T00:00:01"),
        (pl.Datetime("us"), "2024-01-04 09:30:00", "2024-01-04 09:30:00-05:00"),
        (pl.Datetime("us"), "2024-01-04 09:30:00.123456000", "2024-01-04 09:30:00.123456789"),
        (pl.Datetime("ms"), "2024-01-04 09:30:00.123", "2024-01-04 09:30:00.1234"),
    ],
)
def test_text_for_a_time_loses_no_part(db, refused, dtype, whole, cut):
    db.write("n", pl.DataFrame(schema={"at": dtype}))
    assert db.sql("INSERT INTO n VALUES ($1)", [whole]).item() == 1
    refused(lambda: db.sql(f"INSERT INTO n VALUES ('{cut}')"), "'at'.*lose")
    refused(lambda: db.sql(f"UPDATE n SET \"at\" = '{cut}'"), "'at'.*lose")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM t WHERE t IN (SELECT x FROM t x WHERE v = 1)",
        "DELETE FROM t WHERE COLUMNS(*) IS NULL",
        "UPDATE t x SET sym = x::TEXT",
        "UPDATE t SET sym = t.to_json()",
        "DELETE FROM t USING range(2) WHERE #4 = 1",
    ],
)
def test_a_change_cannot_read_whole_rows(db, t, refused, statement):
    refused(lambda: db.sql(statement), "name each column")


def test_an_update_does_not_cut_nanoseconds(db, refused):
    db.write("n", pl.DataFrame({"d": [1234567891]}, {"d": pl.Duration("ns")}))
    refused(lambda: db.sql("UPDATE n SET d = coalesce(d, INTERVAL 0 DAY)"), "nanoseconds")


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO n FROM n",
        "BEGIN; INSERT INTO n SELECT time, first(d) OVER (ORDER BY time) FROM n; COMMIT",
        "CREATE TABLE other AS SELECT [d] AS listed FROM n",
        "CREATE TABLE other AS SELECT lag(d + d) OVER (ORDER BY time) AS twice FROM n",
        "CREATE TABLE other AS FROM nested",
    ],
)
def test_no_statement_stores_a_duration_that_it_has_cut(db, refused, statement):
    rows = pl.DataFrame({"time": [1, 2], "d": [1001, None]}).cast({"d": pl.Duration("ns")})
    db.write("n", rows, time="time")
    db.write("nested", rows.select(s=pl.struct(pl.concat_list("d"))))
    refused(lambda: db.sql(statement), "nanoseconds")


def test_durations_that_lose_nothing_are_stored(db):
    rows = pl.DataFrame({"whole": [2000, None], "fine": [1, 2]}).cast(pl.Duration("ns"))
    db.write("n", rows)
    db.sql("INSERT INTO n (whole) SELECT whole FROM n")
    db.sql("CREATE TABLE counts AS SELECT count(fine) AS n FROM n")
    assert db["n"].read()["whole"].to_physical().to_list() == [2000, None] * 2
    assert db["counts"].read().item() == 2


def test_stored_tables_are_safe_while_another_database_is_in_use(db, t, refused):
    db.sql("ATTACH ':memory:' AS other; USE other")
    refused(lambda: db.sql("DROP TABLE IF EXISTS t"), "USE")
    assert db.sql("USE memory; DELETE FROM t").item() == 6


@pytest.mark.parametrize("name", ["delete", "update", "insert"])
@pytest.mark.parametrize(
    "ctes",
    [
        "WITH c AS (SELECT 1 AS k)",
        "WITH c AS (SELECT 1 AS k),",
        "WITH {0} AS (SELECT 1), c(k) AS NOT MATERIALIZED (FROM {0})",
        "WITH RECURSIVE b AS (SELECT 1), c(k) USING KEY (k) AS (FROM b UNION FROM c WHERE false)",
    ],
)
def test_a_name_after_ctes_is_not_taken_for_a_change(db, name, ctes):
    db.write("flags", {name: [1, 2]})
    ctes = ctes.format(name)
    assert db.sql(f"{ctes} SELECT {name} FROM flags").rows() == [(1,), (2,)]
    assert db.sql(f"{ctes} DELETE FROM flags WHERE {name} IN (FROM c)").item() == 1
    assert db["flags"].read().rows() == [(2,)]


def test_a_row_of_values_is_not_rounded_to_the_type_of_another(db):
    db.sql("CREATE TABLE numbers (n BIGINT, x DOUBLE)")
    rows = "(?, 1.5::FLOAT), (?, 0.1), (NULL, 2)"
    assert db.sql(f"INSERT INTO numbers VALUES {rows}", [2**60 + 1, 3.0]).item() == 3
    assert db["numbers"].read().rows() == [(2**60 + 1, 1.5), (3, 0.1), (None, 2.0)]
