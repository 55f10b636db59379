import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.api import reference
from splaydb.engine.registry import FUNCTIONS

ROOT = Path(__file__).resolve().parents[2]


def test_the_reference_is_current():
    assert (ROOT / "docs" / "functions.md").read_text(encoding="utf-8") == reference.page()


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/store.md",
        "docs/sql.md",
        "docs/ticks.md",
        "docs/changes.md",
        "docs/functions.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    daily = splaydb.datasets.dow_jones_daily().filter(pl.col("date").dt.year() >= 2020)
    volume = np.random.default_rng(0).integers(1, 1000, daily.height)
    daily = daily.with_columns(open=pl.col("close").shift().over("sym"), volume=volume)
    text = (ROOT / page).read_text(encoding="utf-8")
    examples = re.findall(r"```(python|sql)\n(.*?)```", text, re.S)
    assert examples
    with splaydb.connect() as db:
        db.write("daily", daily, time="date", by="sym")
        if page == "docs/ticks.md":
            ticks = (
                daily.tail(2000)
                .select(
                    "sym",
                    time=pl.datetime(2024, 1, 2) + pl.duration(seconds=pl.int_range(pl.len())),
                    price="close",
                )
                .with_columns(
                    sym=pl.lit("KO"), size=100, bid=pl.col("price"), ask=pl.col("price") + 0.01
                )
            )
            db.write("trade", ticks.drop("bid", "ask"), time="time", by="sym")
            db.write("quote", ticks.drop("price", "size"), time="time", by="sym")
        names = {"splaydb": splaydb, "db": db}
        for language, code in examples:
            if language == "python":
                exec(code, names)
            else:
                assert db.sql(code).null_count().sum_horizontal().item() < daily.height / 100


def test_every_function_has_an_example():
    for name, function in FUNCTIONS.items():
        assert f"{name}(" in reference.description_and_example(function)[1]
