import pytest

from splaydb.engine.errors import NotFoundError
from splaydb.partitions.ingest import find_files


def test_paths(tmp_path):
    (tmp_path / "sub").mkdir()
    names = ["a.csv", "b[1].csv", "b1.csv", "sub/c.txt"]
    for name in [*names, ".hidden"]:
        (tmp_path / name).touch()

    def found(paths):
        return [path.relative_to(tmp_path).as_posix() for path in find_files(paths)]

    assert found([tmp_path / "sub", tmp_path, f"{tmp_path}/*.csv"]) == sorted(names)
    assert found(tmp_path / "b[1].csv") == ["b[1].csv"]
    for missing in ("none.csv", "*.tsv"):
        with pytest.raises(NotFoundError):
            find_files([tmp_path / "a.csv", tmp_path / missing])
