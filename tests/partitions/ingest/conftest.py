import polars as pl
import pytest

from splaydb.partitions.ingest import ReadOptions, read_file


@pytest.fixture
def notes():
    return []


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("splaydb.partitions.ingest.text.BLOCK_BYTES", 200)
    monkeypatch.setattr("splaydb.partitions.ingest.columnar.PART_VALUES", 30)
    monkeypatch.setattr("splaydb.partitions.ingest.formats.PART_BYTES", 100)


@pytest.fixture
def read(tmp_path, notes):
    """Save text, bytes or a frame as a file, and read it back as one frame."""

    def read(content, time=None, by=None, stored=None, name="f.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        how = ReadOptions(**options)
        parts = read_file(path, time=time, by=by, stored=stored, options=how, notes=notes)
        frames, shares = zip(*parts, strict=True)
        assert list(shares) == sorted(shares) and shares[-1] == 1
        assert all(frame.columns == frames[0].columns for frame in frames)
        read.parts = len(frames)
        return pl.concat(frames, how="vertical_relaxed")

    return read
