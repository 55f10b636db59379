import os

import numpy as np
import pytest

import splaydb
from splaydb.api import cli


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


every_damage = pytest.mark.parametrize("damage", [flip_a_byte, cut_short, os.unlink])


@every_damage
@pytest.mark.parametrize("count", [10, 30_000])
def test_check_names_each_damaged_file(db, files, damage, count):
    db.write("t", {name: np.arange(count) for name in "abc"})
    assert (db["t"].read().height, db.check()) == (count, [])
    damaged = files()[1:]
    for path in damaged:
        damage(path)
    problems = db.check()
    assert len(problems) == 2
    assert all(any(path.name in str(problem) for problem in problems) for path in damaged)


@every_damage
def test_a_damaged_compressed_file_is_named_by_check_and_by_reading(db, t, files, damage):
    t.compress()
    db.vacuum()
    damage(path := files()[-1])
    with splaydb.connect(db.path) as again:
        assert [path.name in str(problem) for problem in again.check()] == [True]
        for read in (again["t"].read, lambda: again.sql("FROM t")):
            with pytest.raises(splaydb.StoreError, match=path.name):
                read()


def test_check_covers_the_versions_that_are_kept(db, t, files):
    path = files()[0]
    db.drop("t")
    flip_a_byte(path)
    assert [path.name in str(problem) for problem in db.check()] == [True]


def test_a_damaged_partition_can_be_replaced(db, t, rows, files, stored):
    files("2024-01-02")[0].unlink()
    db.write("t", rows((2, 9, "a", 7)), mode="replace_partitions")
    db.vacuum()
    assert (stored(), db.check()) == ([1, 2, 7, 5, 6], [])


def test_the_check_command(db, t, files, capsys):
    assert cli.main(["check", str(db.path)]) == 0
    flip_a_byte(path := files()[0])
    assert cli.main(["check", str(db.path)]) == 1
    assert path.name in "".join(capsys.readouterr())


def test_the_info_command(db, t, capsys):
    db.write("sectors", {"sector": ["x"]})
    assert cli.main(["info", str(db.path)]) == 0
    assert "sectors" in capsys.readouterr().out
    assert cli.main(["info", str(db.path), "t"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("sym", "time", "2024-01-01", "2024-01-03"))
    assert "sectors" not in printed
    assert cli.main(["info", str(db.path), "sector"]) == 1
    assert "Did you mean 'sectors'" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["check", "info"])
def test_neither_command_makes_a_data_set(tmp_path, capsys, command):
    assert cli.main([command, str(tmp_path / "absent")]) == 1
    assert "no data set" in capsys.readouterr().err
    assert not (tmp_path / "absent").exists()
