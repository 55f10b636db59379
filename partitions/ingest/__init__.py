"""The files that users load, as Polars frames."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from ...engine.errors import NotFoundError, OptionError
from .options import ReadOptions

__all__ = ["Paths", "ReadOptions", "find_files", "read_file", "read_files"]

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_file(
    path: Path,
    *,
    time: str | None = None,
    by: str | None = None,
    stored: Mapping[str, pl.DataType] | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (it is frozen)
    notes: list[str] | None = None,
) -> Iterator[tuple[pl.DataFrame, float]]:
    """A file's rows in parts of bounded size, each with the share of the file read so far.

    `stored` is the schema of the table that the rows will join. `notes` gets a sentence for
    each thing that was inferred. There is at least one part, and all have the same columns.
    """
    from . import formats  # slow to import, and queries do not need it

    return formats.read_file(path, time, by, stored or {}, options, [] if notes is None else notes)


def read_files(
    paths: Paths, *, time: str | None = None, by: str | None = None
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """Each file as one frame, for files known to be small."""
    for path in find_files(paths):
        parts = (frame for frame, _ in read_file(path, time=time, by=by))
        yield path, pl.concat(parts, how="vertical_relaxed")


def find_files(paths: Paths) -> list[Path]:
    """The files that `paths` (files, globs, folders) name, each once, in sorted order."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(given, Sequence | Iterator) or not (given := list(given)):
        raise OptionError("Give at least one file, glob or folder to load.")
    files: list[Path] = []
    for each in given:
        if not isinstance(each, str | os.PathLike):
            raise OptionError(f"Expected the path of a file, not {type(each).__name__}.")
        name = os.path.expanduser(each)
        if not (found := [name] if os.path.exists(name) else glob.glob(name, recursive=True)):
            problem = "matches no file" if glob.escape(name) != name else "does not exist"
            raise NotFoundError(f"{name!r} {problem}.")
        if not (inside := [file for path in found for file in _inside(Path(path))]):
            raise NotFoundError(f"{name!r} holds no files.")
        files += inside
    return sorted({file.resolve(): file for file in files}.values())


def _inside(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark leaves _SUCCESS beside its files.
    entries = (each for each in path.iterdir() if not each.name.startswith((".", "_SUCCESS")))
    return [file for entry in entries for file in _inside(entry)]
