import io
import json
import re
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from frames import every_type

import splaydb


def test_the_published_sparklines(run, data):
    file = data / "djia" / "dow_jones_index.data"
    assert "750 rows" in run("load", "market", "dji", file, "--time", "date", "--by", "stock")
    query = "SELECT stock, sparkline(close ORDER BY date) FROM dji GROUP BY stock"
    drawn = dict(line.split() for line in run("sql", "market", query).splitlines()[2:])
    published = re.findall(
        r"^(\w+) *: ([▁-█]+) ", (data.parent / "algorithms.md").read_text(), re.M
    )
    assert len(published) == 10
    assert [(stock, drawn[stock]) for stock, _ in published] == published


def test_the_demo(run):
    printed = run("demo", "market")
    assert "124,695 closes of 15 Dow Jones stocks, 1990-01-02 to 2022-12-28, in 33" in printed
    assert len(re.findall(r"^\w+ +[▁-█]{60} ", printed, re.M)) == 15
    assert re.search(r"^CVX  ─+┬.*\nXOM  ─+┘", printed, re.M)
    assert splaydb.connect("market").tables == ["models", "prices", "returns"]
    assert "already has a table" in run("demo", "market", status=1)


def test_the_demo_on_ucis_prices(run, data):
    printed = run("demo", "--uci", data / "djia" / "dow_jones_index.data")
    assert "750 closes of 30" in printed
    assert "▅▄▃▄▇▇▇▅▅▄▄▆▇█▅▆▆▇▆▄▅▃▂▁▂" in printed


def test_ucis_prices_by_download(data, tmp_path, monkeypatch):
    file, archive = data / "djia" / "dow_jones_index.data", tmp_path / "uci.zip"
    monkeypatch.setattr(splaydb.datasets, "UCI_URL", archive.as_uri())
    with pytest.raises(splaydb.NotFoundError, match="cannot download"):
        splaydb.datasets.dow_jones_index()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.write(file, file.name)
    assert splaydb.datasets.dow_jones_index().equals(splaydb.datasets.dow_jones_index(file))
    with pytest.raises(splaydb.DataError, match="checksum"):
        splaydb.datasets.dow_jones_index(file.with_suffix(".names"))


def test_a_load_is_one_commit_and_appends_what_is_new(run, tmp_path):
    (tmp_path / "a.csv").write_text("Date,Sym,Close\n2024-01-02,007,1\n")
    pl.read_csv(b"date,sym,close\n2024-01-03,X,2.5", try_parse_dates=True).write_parquet(
        "b.parquet"
    )
    (tmp_path / "c.csv").write_text("Date,Sym,Close\n2024-01-04,X,text\n")
    (tmp_path / "0.csv").write_text("Date,Sym,Close\n")
    assert "no rows" in run("load", "market", "t", "0.csv", "--time", "date", status=1)
    run("load", "market", "t", "0.csv", "a.csv", "b.parquet", "--time", "date", "--by", "sym")
    assert "c.csv" in run("load", "market", "t", "*.csv", status=1)
    assert "Skipped a.csv" in run("load", "market", "t", "a.csv")
    (tmp_path / "a.csv").write_text("Date,Sym,Close\n2024-01-02,007,3\n")
    assert "Give a mode" in run("load", "market", "t", "a.csv", status=1)
    run("load", "market", "t", "a.csv", "--mode", "append")
    rows = ["Date,Sym,Close", "2024-01-02,007,1.0", "2024-01-02,007,3.0", "2024-01-03,X,2.5"]
    assert run("sql", "market", "FROM t", "--format", "csv").split() == rows


def test_a_query_in_another_time_zone(run, tmp_path):
    (tmp_path / "a.csv").write_text("t\n2024-01-02 09:30\n")
    zone = "--timezone", "America/New_York"
    assert "in UTC. To change" in run("load", "market", "t", "a.csv", "--time", "t", *zone)
    assert "09:30:00-05:00" in run("sql", "market", "FROM t WHERE t < '2024-01-02 10:00'", *zone)
    assert "14:30:00+00:00" in run("sql", "market", "FROM t")


def test_every_type_prints_in_every_format(run):
    with splaydb.connect("market") as db:
        db.write("t", every_type())
    table, csv, text = (
        run("sql", "market", "FROM t", "--format", f) for f in ("table", "csv", "json")
    )
    assert len(table.splitlines()) == 6
    assert "2023-11-14 22:13:20.123456789" in table
    assert pl.read_csv(io.StringIO(csv))["list"].to_list() == ["[1,null]", None, "[]", "[2,3,4]"]
    assert [row["blob"] for row in json.loads(text)] == ["00ff", None, "", "80" * 40]


def test_a_table_is_aligned_and_its_text_stays_text(run):
    splaydb.connect("market").close()
    printed = run("sql", "market", "FROM (VALUES ('日本', 1), (chr(27) || '[2J', 100)) v(s, n)")
    assert printed.splitlines() == [
        "s            n",
        "─────────  ───",
        "日本         1",
        r"\u001b[2J  100",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "nowhere", "SELECT 1"], "there is no data set at nowhere"),
        (["sql", "market", "FROM trades"], "there is no table 'trades'. Did you mean 'trade'?"),
        (["sql", "market", "SELECT y FROM trade"], 'column "y" not found'),
        (["sql", "market", "SELECT adf(x, trend := 'up' ORDER BY x) FROM trade"], "trend must be"),
        (["load", "new/deep", "t", "absent.csv"], "'absent.csv' does not exist"),
        (["load", "new", "t", "a.csv", "--time", "when"], "no column 'when'"),
        (["load", "new", "t", "a.csv", "--timezone", "Mars"], "not a time zone"),
        (["load", "a.csv", "t", "a.csv"], "cannot open"),
        (["demo", "new", "--uci", "absent"], "cannot read absent"),
    ],
)
def test_a_mistake_gives_a_short_message_and_leaves_nothing(run, tmp_path, arguments, message):
    (tmp_path / "a.csv").write_text("x\n1\n")
    run("load", "market", "trade", "a.csv")
    before = sorted(tmp_path.rglob("*"))
    printed = run(*arguments, status=1)
    assert message in printed
    assert len(printed) < 300
    assert sorted(tmp_path.rglob("*")) == before


def test_a_new_data_set_opens_again_after_its_first_files_were_rolled_back(run):
    run("shell", "new", given="BEGIN; CREATE TABLE t AS FROM range(300000); ROLLBACK;")
    run("load", "new", "t", "-", given="x\n1\n")
    assert run("sql", "new", "FROM t", "--format", "csv") == "x\n1\n"


def test_a_query_imports_nothing_that_writes(db):
    db.write("t", {"x": [1]})
    script = "import sys; from splaydb.api.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "sql", db.path, "SELECT sum(x) FROM t"]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "splaydb.sql.session" in modules
    assert not {f"splaydb.partitions.{name}" for name in ("writer", "loading")} & set(modules)
    assert not {"prompt_toolkit", "splaydb.api.shell", "splaydb.sql.mistakes"} & set(modules)
