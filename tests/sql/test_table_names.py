"""DuckDB would take these names for those of files, or of its own views."""

import polars as pl
import pytest

NAMES = ["px.csv", "PX.Parquet", "px.json", "it's %41.db", "pg_class", "sqlite_master"]


@pytest.fixture(autouse=True)
def beside_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "px.csv").write_text("x\n999\n")


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_a_table_comes_before_a_file_or_a_view_of_duckdbs(db, name, kernels):
    db.write(name, {"x": [1, 2]})
    table = f'"{name}"'
    db.sql(f"INSERT INTO {table} SELECT x + 2 FROM {table}")
    db.sql(f"DELETE FROM {table} WHERE x = (SELECT max(x) FROM {table})")
    db.sql(f"CREATE VIEW v AS FROM {table}")
    for source in (table, table.lower(), "v", f"{table} a SEMI JOIN {table} b ON a.x = b.x"):
        for _ in range(4):  # a query that comes again is prepared
            assert db.sql(f"SELECT sum(x) FROM {source} WHERE x > 1", kernels=kernels).item() == 5
    assert db.sql(f"DESCRIBE {table}")["column_name"].to_list() == ["x"]
    assert set(db.sql("SHOW TABLES")["name"]) == {name, "v"}
    assert db.duckdb().sql(f"SELECT sum(x) FROM {table}").fetchall() == [(6,)]
    db.sql(f"CREATE TEMP MACRO m() AS TABLE FROM {table}")
    assert db.sql("SELECT sum(x) FROM m()").item() == 6


def test_so_does_a_data_frame_and_only_while_it_is_given(db):
    query = 'SELECT sum(x) FROM "px.csv"'
    assert db.sql(query, tables={"px.csv": pl.DataFrame({"x": [1]})}).item() == 1
    assert db.sql(query).item() == 999
