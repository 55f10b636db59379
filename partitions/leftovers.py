"""Removing the column files that the catalog does not name, such as a killed writer's."""

import os
import re
from contextlib import suppress
from pathlib import Path

from .files import ColumnFiles, sync
from .records import Records

# It holds the version for which files were last written.
_NOTICE = "writing"
_PARTITION = re.compile(r"\d{4}(-\d\d){0,2}")
_COLUMN_FILE = re.compile(r"[a-z0-9_-]+\.\d+\.(arrow|zstd\.arrow|parquet)")


def announce(files: ColumnFiles, version: int) -> None:
    notice = files.root / _NOTICE
    is_new = not notice.exists()
    notice.write_bytes(b"%d" % version)
    for path in [notice, files.root][: 1 + is_new]:
        sync(path)


def remove_if_failed(records: Records, files: ColumnFiles, version: int) -> None:
    """Before writing `version`: if another writer began that, it never ended."""
    with (
        suppress(FileNotFoundError),
        open(f"{files.root}{os.sep}{_NOTICE}", "rb", buffering=0) as notice,
    ):
        if not (text := notice.read()).isdigit() or int(text) >= version:
            remove_all(records, files)


def remove_all(records: Records, files: ColumnFiles) -> None:
    """Only in the folders of tables, and only by the pattern of our names. Hold the write lock."""
    named = {path for place in records.garbage().values() for path in files.paths(*place)}
    for table_id, id in records.all_segments():
        segment = records.segment(id)
        named.update(files.paths(records.schema(table_id), segment.partition, id, segment.files))
    folders = [each for each in files.root.iterdir() if each.is_dir() and not each.is_symlink()]
    partitions = [each for each in folders if _PARTITION.fullmatch(each.name)]
    folders += [
        table for partition in partitions for table in partition.iterdir() if table.is_dir()
    ]
    found = (
        str(path)
        for folder in folders
        for path in folder.iterdir()
        if _COLUMN_FILE.fullmatch(path.name)
    )
    remove_files([path for path in found if path not in named], files.root)


def remove_files(paths: list[str], root: Path) -> None:
    """Remove column files, and the folders that this leaves empty."""
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
    for folder in {Path(path).parent for path in paths}:
        with suppress(OSError):
            folder.rmdir()
            if folder.parent != root:
                folder.parent.rmdir()
