import gzip
import io
import json
import os
import signal
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from frames import every_type
from polars.testing import assert_frame_equal

from splaydb.api import cli

READERS = {"csv": pl.read_csv, "json": pl.read_json, "jsonl": pl.read_ndjson}
READERS["parquet"] = pl.read_parquet
LATE_FAILURE = "SELECT if(range < 1500000, range, error('late')) AS n FROM range(2000000)"


@pytest.mark.parametrize("form", READERS)
def test_a_result_of_many_parts_is_whole(run, market, form):
    query = "SELECT range AS n, 'é,\"' || range AS s FROM range(150000)"
    run("sql", "market", query, "--output", f"out.{form}")
    assert_frame_equal(READERS[form](f"out.{form}"), market.sql(query))


def test_an_empty_result_keeps_its_columns(run, market):
    for command in (
        ["sql", "market", "FROM daily LIMIT 0"],
        ["read", "market", "daily", "--keys", "Z"],
    ):
        assert run(*command, "--format", "csv") == "date,sym,close\n"
        assert run(*command, "--format", "json") == "[]\n"
        assert run(*command).split()[:3] == ["date", "sym", "close"]
        printed = run(*command, "--format", "parquet", raw=True)
        assert pl.read_parquet(io.BytesIO(printed)).schema == market["daily"].schema


def test_every_type_comes_back_from_parquet(run, db):
    db.write("t", every_type())
    run("read", "market", "t", "-o", "t.parquet")
    assert_frame_equal(pl.read_parquet("t.parquet"), db["t"].read())
    run("sql", "market", "SELECT 2::HUGEINT ** 0 AS a, 1::HUGEINT << 100 AS b", "-o", "t.parquet")
    assert pl.read_parquet("t.parquet")["b"].item() == 2**100


def test_a_long_table_has_one_header_and_every_row(run, market):
    lines = run("sql", "market", "SELECT range AS n FROM range(25000)").splitlines()
    assert list(map(int, lines[2:])) == list(range(25000))


def test_a_failure_leaves_the_earlier_file_and_no_other(run, market, tmp_path):
    (file := tmp_path / "out.csv").write_text("earlier")
    file.chmod(0o600)
    assert "late" in run("sql", "market", LATE_FAILURE, "-o", file, status=1)
    assert file.read_text() == "earlier"
    assert sorted(os.listdir()) == ["market", "out.csv"]
    run("sql", "market", "SELECT 1 AS n", "-o", file)
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("n\n1\n", 0o600)


def test_piped_parquet_that_was_cut_cannot_be_read(run, market):
    printed = run("sql", "market", LATE_FAILURE, "--format", "parquet", status=1, raw=True)
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(io.BytesIO(printed))


def test_a_bad_output_is_refused_before_anything_runs(run, market):
    assert "cannot write" in run("sql", "market", "DROP TABLE daily", "-o", "no/a.csv", status=1)
    assert "needs --format" in run("sql", "market", "DROP TABLE daily", "-o", "a.xls", status=1)
    assert market.tables == ["daily"]


def test_sql_from_a_file_or_a_pipe_with_parameters(run, market, tmp_path):
    script = "\ufeffSELECT 1 AS a;\nSELECT $n + 1 AS n, $s AS s, $t AS t, $l AS l"
    (tmp_path / "q.sql").write_text(script, "utf-8")
    given = "-p", "n=2", "-p", "s=007", "-p", 't="5"', "-p", 'l=["x\'"]'
    for source in (["--file", "q.sql"], [], ["-"]):
        printed = run("sql", "market", *given, "--format", "json", *source, given=script)
        assert json.loads(printed) == [{"n": 3, "s": "007", "t": "5", "l": ["x'"]}]
    assert (
        run("sql", "market", "SELECT 1 a; SELECT ? b", "-p", "1=NaN") == "a\n─\n1\n\nb\n───\nNaN\n"
    )


def test_the_verbs_do_what_they_do_in_python(run, market):
    def closes(*more):
        more = *more, "--columns", "close", "--format", "csv", "--no-header"
        return list(map(float, run("read", "market", "daily", *more).split()))

    assert closes("--keys", "B", "--start", "2024", "--end", "2024-01-03") == [5]
    assert run("delete", "market", "daily", "--keys", "A") == "Deleted 3 rows.\n"
    assert run("delete-partitions", "market", "daily", "2023-01-01") == "Deleted 1 row.\n"
    assert (closes(), closes("--at", 1)) == ([5, 6], [1, 4, 2, 3, 5, 6])
    assert "past" in run("sql", "market", "DROP TABLE daily", "--at", 1, status=1)
    run("add-column", "market", "daily", "x", "int32")
    run("rename-column", "market", "daily", "x", "y")
    run("drop-column", "market", "daily", "close")
    assert dict(market["daily"].schema) == {"date": pl.Date, "sym": pl.String, "y": pl.Int32}
    run("compact", "market", "daily")
    run("compress", "market", "daily")
    assert json.loads(run("sizes", "market", "daily", "--format", "json"))[0]["compressed"]
    run("rename", "market", "daily", "a\nb")
    assert run("tables", "market") == "a\\nb\n"
    run("drop", "market", "a\nb")
    run("restore", "market", 1)
    run("vacuum", "market")
    assert (market.tables, market.history()["kept"].sum()) == (["daily"], 1)
    query = "SELECT sym, max(close) FROM daily GROUP BY sym"
    assert "kernel" in run("explain", "market", query)
    assert "kernel" not in run("explain", "market", query, "--no-kernels")


def test_the_limits_reach_the_connection(run, market):
    query = "SELECT current_setting('threads')"
    assert run("sql", "market", query, "--threads", 1, "--no-header") == "1\n"
    assert "must be a size" in run("tables", "market", "--memory-limit", "lots", status=1)


def test_loading_standard_input(run):
    printed = run("load", "new", "t", "-", given=gzip.compress(b"a,b\n1,2\n"))
    assert "Loaded 1 row from standard input" in printed
    assert "standard input" in run(
        "load", "other", "t", "-", "--time", "c", given="a\n1\n", status=1
    )
    assert os.listdir() == ["new"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["sqll"], 2, "Did you mean 'sql'?"),
        (["sql", "market", "x", "\x1b[2J"], 2, r"\u001b[2J"),
        (["sql", "market", "x", "--formt", "csv"], 2, "Did you mean '--format'?"),
        (["sql", "market", "x", "-p", "n"], 2, "NAME=VALUE"),
        (["sql", "market", "x", "--at", "soon"], 2, "not a number"),
        (["sql", "market", "SELECT '\udcff'"], 1, "UTF-8"),
        (["sql", "market", "--file", "\x1b[2J"], 1, r"cannot read \u001b[2J"),
        (["delete", "market", "daily"], 1, "needs start, end or keys"),
        (["functions", "adff"], 1, "Did you mean 'adf'?"),
    ],
)
def test_mistakes(run, market, arguments, status, message):
    assert message in run(*arguments, status=status)


def start(environment, market, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(["splaydb", "sql", market.path, *arguments], env=environment, **pipes)


def test_a_pipe_that_closes_during_the_last_write_is_quiet_and_no_success(market, environment):
    unbuffered = environment | {"PYTHONUNBUFFERED": "1"}
    query = "SELECT repeat('x', 2000000) AS a"
    with start(unbuffered, market, query, "--format", "csv") as process:
        assert process.stdout.readline() == b"a\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_closed_streams_are_no_trouble(market, monkeypatch):
    for name in ("stdin", "stdout"):
        monkeypatch.setattr(sys, name, None)
    assert cli.main(["shell", str(market.path)]) == 0
    assert cli.main(["sql", str(market.path), "DELETE FROM daily"]) == 0
    assert len(market["daily"]) == 0


def test_an_endless_result_streams_until_ctrl_c(market, environment):
    query = "FROM range(1e15::BIGINT) WHERE range < 1000000 OR hash(range) = 1"
    with start(environment, market, query, "--format", "csv") as process:
        try:
            next(line for line in process.stdout if line == b"700000\n")
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()


NANOSECONDS = "2024-01-02 03:04:05.123456789"


@pytest.mark.parametrize(
    ("value", "shown", "in_json"),
    [
        (f"TIMESTAMP_NS '{NANOSECONDS}'", NANOSECONDS, NANOSECONDS),
        ("0.1::FLOAT", "0.1", 0.1),
        ("0::DECIMAL(18, 8)", "0.00000000", "0.00000000"),
        ("INTERVAL 90 MINUTE", "1h 30m", "PT1H30M"),
        ("DATE '12000-01-01'", "+12000-01-01", "+12000-01-01"),
        ("DATE 'infinity'", "infinity", "infinity"),
        ("TIMESTAMP_NS 'infinity'", "infinity", "infinity"),
        ("TIMESTAMPTZ '-infinity'", "-infinity", "-infinity"),
        ("histogram(1.5)", "{1.5: 1}", {"1.5": 1}),
        ("MAP {'a'::BLOB: 'b'::BLOB}", "{61: <1 byte>}", {"61": "62"}),
        ("""{'^a$': NULL, '*': 2}""", "{^a$: NULL, *: 2}", {"^a$": None, "*": 2}),
    ],
)
def test_a_value_is_exact_at_any_depth(run, market, value, shown, in_json):
    query = f"""
        SELECT v, [v, NULL] AS l, {{'f': [v]}} AS s FROM (SELECT {value} AS v)
        UNION ALL SELECT NULL, NULL, NULL"""
    lines = run("sql", "market", query, "--format", "line").splitlines()
    assert lines[:3] == [f"v = {shown}", f"l = [{shown}, NULL]", f"s = {{f: [{shown}]}}"]
    assert lines[4:] == ["v = NULL", "l = NULL", "s = NULL"]

    def parsed(text):
        return json.loads(text.replace("02T03", "02 03"))

    row = {"v": in_json, "l": [in_json, None], "s": {"f": [in_json]}}
    assert parsed(run("sql", "market", query, "--format", "json")) == [row, dict.fromkeys(row)]
    fields = pl.read_csv(run("sql", "market", query, "--format", "csv", raw=True))
    assert (parsed(fields["s"][0]), fields.row(1)) == (row["s"], (None, None, None))


@pytest.mark.parametrize(
    ("value", "message"), [("TIME '24:00:00'", "no time 24:00"), ("[DATE '999999-01-01']", "away")]
)
def test_a_value_that_cannot_be_shown_is_refused(run, market, value, message):
    assert message in run("sql", "market", f"SELECT {value} AS v", status=1)


def test_no_file_is_other_than_its_name_says(run, market, tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    script = "BEGIN; FROM daily; COMMIT"
    assert "no result" in run("sql", "market", script, "-o", "a.csv", status=1)
    assert (tmp_path / "a.csv").read_text() == "earlier"
    assert "pipe" in run("read", "market", "daily", "-o", "a.csv.gz", "--format", "csv", status=1)


def test_keys_with_commas_are_not_taken_for_one_key(run, market):
    for verb in ("read", "delete", "explore"):
        assert "by spaces" in run(verb, "market", "daily", "--keys", "A,B", status=1)
    market.write("daily", market["daily"].read(keys="A").with_columns(sym=pl.lit("A,B")))
    assert run("delete", "market", "daily", "--keys", "A,B") == "Deleted 3 rows.\n"
    assert len(market["daily"]) == 6


def test_the_data_set_keeps_its_time_zone(run, market):
    assert run("timezone", "market") == "UTC\n"
    assert "not a time zone" in run("timezone", "market", "Asia/Tokio", status=1)
    run("timezone", "market", "Asia/Tokyo")
    assert "09:00:00+09:00" in run("sql", "market", "SELECT TIMESTAMPTZ '2024-01-02 00:00+00' AS t")


def test_a_load_says_when_its_times_order_nothing(run):
    rows = "day,x\n2024-01-02,1\n"
    assert "--time day" in run("load", "new", "a", "-", given=rows)
    assert "--time" not in run("load", "new", "a", "-", given=rows)
    assert "--time" not in run("load", "new", "b", "-", "--time", "day", given=rows)
