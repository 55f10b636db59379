"""No registered function goes untimed, and the benchmarks' own plans hold."""

import itertools
from pathlib import Path

import pytest

from splaydb.engine.index import INDEX
from splaydb.engine.registry import FUNCTIONS

ROOT = Path(__file__).resolve().parents[1]


def test_each_function_has_an_entry_that_suits_its_declaration(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.functions import ENTRIES
    from benchmarks.functions.calls import in_sql

    assert sorted(ENTRIES) == sorted(INDEX)
    for name, entry in ENTRIES.items():
        assert in_sql(name, ["x0"]).startswith(f"SELECT {name}(")
        assert (entry.fitting is not None) == (FUNCTIONS[name].arguments[0] == "model"), name


@pytest.mark.parametrize("writer", range(4))
def test_a_writer_can_start_where_all_before_it_were_killed_first(monkeypatch, db, writer):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.kills import commits

    for action, state in itertools.islice(commits(writer, {}), 4):
        action(db)
        found = {name: sorted(db[name].read().rows()) for name in db.tables}
        assert found == {name: sorted(rows) for name, rows in state.items()}
