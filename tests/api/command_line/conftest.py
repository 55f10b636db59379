import datetime as dt
import io
import os
import sys
from pathlib import Path

import pytest

from splaydb.api import cli


@pytest.fixture
def run(capsysbinary, tmp_path, monkeypatch):
    """What a command prints: its message if it is to fail, and otherwise its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, given=b"", raw=False):
        data = given.encode() if isinstance(given, str) else given
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        try:
            ended = cli.main(list(map(str, arguments)))
        except SystemExit as exit:
            ended = exit.code
        printed = capsysbinary.readouterr()
        assert ended == status, printed.err
        return printed.out if raw else (printed.err if status else printed.out).decode()

    return run


@pytest.fixture
def market(db):
    """The data set that `run` finds as "market"."""
    days = [dt.date(2023, 12, 29), dt.date(2024, 1, 2), dt.date(2024, 1, 3)]
    rows = {"date": days * 2, "sym": list("AAABBB"), "close": [1.0, 2, 3, 4, 5, 6]}
    db.write("daily", rows, time="date", by="sym", partition="year")
    return db


@pytest.fixture
def environment(tmp_path):
    """For the installed command, in a process of its own."""
    dropped = "NO_COLOR", "PAGER", "LESS"
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TERM": "xterm",
        "SPLAYDB_HISTORY": str(tmp_path / "state" / "history"),
    }
