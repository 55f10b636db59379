import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import splaydb
from splaydb.api import reference
from splaydb.engine.registry import FUNCTIONS

ROOT = Path(__file__).resolve().parents[2]


def test_what_is_made_from_the_declarations_is_current():
    for path, text in reference.files().items():
        assert (ROOT / path).read_text(encoding="utf-8") == text


@pytest.fixture(scope="module")
def daily():
    rows = splaydb.datasets.dow_jones_daily().filter(pl.col("date").dt.year() >= 2020)
    volume = np.random.default_rng(0).integers(1, 1000, rows.height)
    return rows.with_columns(open=pl.col("close").shift().over("sym"), volume=volume)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page.stem not in ("architecture", "format", "functions", "loading", "performance")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, daily, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    examples = re.findall(r"```(python|sql)\n(.*?)```", text, re.S)
    assert examples
    with splaydb.connect() as db:
        db.write("daily", daily, time="date", by="sym")
        if page.stem == "ticks":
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


@pytest.fixture(scope="module")
def market(daily):
    with splaydb.connect() as db:
        db.write("daily", daily, time="date", by="sym")
        yield db


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_has_an_example_that_gives_something(name, market):
    example = reference.description_and_example(FUNCTIONS[name])[1]
    assert f"{name}(" in example
    result = market.sql(example)
    assert 2 * result.null_count().max_horizontal().item() < result.height
