"""Removing the column files that the catalog does not name, such as a killed writer's."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from .catalog import FILE_NAME
from .files import ColumnFiles
from .records import Records
from .syncing import sync

# It holds the version for which files were last written, and a line for each of their tables.
_NOTICE = "writing.txt"
_PARTITION = re.compile(r"\d{4}(-\d\d){0,2}")
_STAGING = re.compile(r"staging\.[0-9a-f]{32}")
_COLUMN_FILE = re.compile(r"[a-z0-9_-]+\.\d+\.(arrow|zstd\.arrow|parquet)")


def place_of(folder: str, root: Path) -> str:
    """Where a folder's table has its folders: "*/trade" if in partitions, or else "trade"."""
    *partition, table = folder.removeprefix(f"{root}{os.sep}").split(os.sep)
    return "*/" * len(partition) + table


def announce(files: ColumnFiles, version: int, place: str, is_first: bool) -> None:
    notice = files.root / _NOTICE
    is_new = not notice.exists()
    with notice.open("wb" if is_first else "ab") as file:
        file.write((f"{version}\n" * is_first + f"{place}\n").encode())
    for path in [notice, files.root][: 1 + is_new]:
        sync(path)


def _announced(files: ColumnFiles) -> list[str] | None:
    with (
        suppress(FileNotFoundError),
        open(f"{files.root}{os.sep}{_NOTICE}", "rb", buffering=0) as notice,
    ):
        return notice.read().decode("latin-1").split()


def last_begun(files: ColumnFiles) -> int:
    """The version for which files were last written, or 0. It may have failed."""
    lines = _announced(files)
    return int(lines[0]) if lines and lines[0].isdecimal() else 0


def remove_if_failed(records: Records, files: ColumnFiles, version: int) -> None:
    """Before writing `version`: if another writer began that, it never ended."""
    if (lines := _announced(files)) and not (lines[0].isdecimal() and int(lines[0]) < version):
        remove_all(records, files)


def remove_all(records: Records, files: ColumnFiles) -> None:
    """Only in the folders of tables, and only by the pattern of our names. Hold the write lock."""
    named = {path for place in records.garbage().values() for path in files.paths(*place)}
    for table_id, id in records.all_segments():
        segment = records.segment(id)
        named.update(files.paths(records.schema(table_id), segment.partition, id, segment.files))
    places = {*(_announced(files) or ()), *records.table_places()}
    folders = []
    for each in _folders_in(files.root):
        if _STAGING.fullmatch(each.name):
            remove_staging_folder(each)
        elif _PARTITION.fullmatch(each.name):
            folders += (table for table in _folders_in(each) if f"*/{table.name}" in places)
        elif each.name in places:
            folders.append(each)
    found = (
        str(path)
        for folder in folders
        for path in folder.iterdir()
        if _COLUMN_FILE.fullmatch(path.name)
    )
    remove_files([path for path in found if path not in named], files.root)


def new_staging_folder(root: Path) -> Path:
    """Only its name, which no table can have."""
    return root / f"staging.{os.urandom(16).hex()}"


def remove_staging_folder(folder: Path) -> None:
    """It is renamed first, so that a task which is still running can add nothing."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(new_staging_folder(folder.parent)))


def _folders_in(folder: Path) -> list[Path]:
    """Without links, and without another data set that is kept within this one."""
    inside = (each for each in folder.iterdir() if each.is_dir() and not each.is_symlink())
    return [each for each in inside if not (each / FILE_NAME).exists()]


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
