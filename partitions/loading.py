"""Loading files into a table, so that a rerun adds none of them twice."""

import ast
import logging
import os
from collections.abc import Generator
from contextlib import closing, suppress
from enum import Enum, auto
from itertools import accumulate
from pathlib import Path

from ..engine.errors import DataError, Error
from ..engine.progress import expect
from ..engine.text import counted, printable
from ..engine.workers import Workers, current_workers
from .commit import Commit
from .digests import Digests
from .feeding import Feed, Reading
from .frames import Layout
from .ingest import ReadOptions
from .ingest.file_names import DateFromPath, dates_in
from .ingest.options import DecimalMark
from .modes import Writing

_log = logging.getLogger("splaydb")
_MOST_NOTES = 12


class Known(Enum):
    """What an append does with the files that the table has had before."""

    # Both skip content that is loaded. They differ for a path whose content has changed.
    REFUSE_CHANGED = auto()
    ADD_CHANGED = auto()
    ADD_ALL = auto()


class Loaded(int):
    """The number of rows that a load wrote, and what it did with each file."""

    loaded: list[Path]
    skipped: list[Path]
    # What was inferred, a sentence each.
    notes: list[str]

    @classmethod
    def of(cls, rows: int, loaded: list[Path], skipped: list[Path], notes: list[str]) -> "Loaded":
        report = cls(rows)
        report.loaded, report.skipped, report.notes = loaded, skipped, notes
        return report

    def __repr__(self) -> str:
        lines = [
            f"Loaded {counted(int(self), 'row')} from {_files(self.loaded)}.",
            *self.notes[:_MOST_NOTES],
        ]
        if (more := len(self.notes) - _MOST_NOTES) > 0:
            lines.append(f"({more:,} more notes)")
        return printable("\n".join(lines + [_skipping(self.skipped)] * bool(self.skipped)))

    def __str__(self) -> str:
        return int.__repr__(self)


def _files(paths: list[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else f"{len(paths):,} files"


def _skipping(paths: list[Path]) -> str:
    advice = "A mode that replaces rows skips nothing."
    return f"Skipped {_files(paths)}, whose content is already loaded. {advice}"


def load_files(
    commit: Commit,
    name: str,
    paths: list[Path],
    layout: Layout,
    how: Writing,
    options: ReadOptions,
    *,
    known: Known,
) -> Loaded:
    if how.is_done(commit, name):
        return Loaded.of(0, [], paths, [])
    workers = current_workers() if len(paths) > 1 else None
    skips = known is not Known.ADD_ALL and how.mode == "append"
    digests, new = Digests(paths, options, workers), paths
    if skips and (paths[1:] or commit.find(name)):
        new = _not_yet_loaded(commit, name, digests.found(), known, layout, options)
    before = _rows(commit, name) if how.mode not in ("append", "upsert") else 0
    notes: dict[str, list[Path]] = {}
    marks: dict[DecimalMark, Path] = {}
    with digests.while_reading(new), how.writer(commit, name, layout) as writer:
        feed = Feed(writer, how, options)
        with closing(_fed(feed, new, workers)) as inferences:
            for path, inferred in zip(new, inferences, strict=True):
                for note in inferred:
                    notes.setdefault(note, []).append(path)
                    if isinstance(note, DecimalMark):
                        marks.setdefault(note, path)
                _refuse_clash(marks)
        if writer.schema is None:
            raise DataError(f"there are no rows to make table {name!r} from")
    for path in new:
        if not skips:
            commit.records.forget_path(writer.schema.id, _place(path), commit.version)
        commit.records.add_mark(
            writer.schema.id, "file", digests.found()[path], commit.version, _place(path)
        )
        commit.changes(writer.schema.name)
    sentences = [
        str(note) if len(where) == len(new) else f"{_files(where)}: {note}"
        for note, where in notes.items()
    ]
    if before and (removed := before + writer.rows - _rows(commit, name)):
        sentences.insert(0, f"They replace {removed:,} stored rows.")
    skipped = sorted(set(paths) - set(new))
    for sentence in sentences:
        _log.info("%s", sentence)
    return Loaded.of(writer.rows, new, skipped, sentences)


def _fed(
    feed: Feed, paths: list[Path], workers: Workers | None
) -> Generator[list[str], None, None]:
    """Add each file's rows, and give what was inferred about it."""
    if workers and len(paths) > 1:
        from .spread_loading import fed_by

        yield from fed_by(workers, feed, paths)
        return
    sizes = [path.stat().st_size + 1 for path in paths]
    bytes_read = expect(sum(sizes))
    for done, size, path in zip(accumulate(sizes, initial=0), sizes, paths, strict=False):
        yield feed.read(path, lambda share, a=done, b=size: bytes_read.fill(int(a + share * b)))


def _refuse_clash(marks: dict[DecimalMark, Path]) -> None:
    if len(marks) > 1:
        raise DataError(
            f"{marks[DecimalMark.COMMA_FOUND]} has decimal commas, so 1.234 in "
            f"{marks[DecimalMark.POINT_ASSUMED]} may be a thousand. Pass decimal (--decimal)."
        )


def warn_of_skipped(report: Loaded) -> None:
    if report.skipped:
        _log.warning("splaydb: %s", ascii(_skipping(report.skipped))[1:-1])


def _rows(commit: Commit, name: str) -> int:
    table = commit.find(name)
    return sum(table.partition_rows.values()) if table else 0


def _place(path: Path) -> str:
    return ascii(str(path.resolve()))


def _not_yet_loaded(
    commit: Commit,
    name: str,
    digests: dict[Path, str],
    known: Known,
    layout: Layout,
    options: ReadOptions,
) -> list[Path]:
    table, records = commit.find(name), commit.records
    stored = dict(table.schema.dtypes if table else {})
    reading = Reading(layout.completed_by(table.schema) if table else layout, options, stored)
    new: list[Path] = []
    # By content, the places that it has come from.
    places: dict[str, list[str]] = {}
    refuses = known is Known.REFUSE_CHANGED
    known_paths = records.loaded_paths(table.schema.id) if table and refuses else set()
    for path, digest in digests.items():
        if digest not in places:
            places[digest] = records.paths_with(table.schema.id, digest) if table else []
        if places[digest] and not _is_another_day(path, places[digest], reading):
            continue
        if _place(path) in known_paths:
            raise DataError(
                f"{path} has changed since it was loaded into {name!r}. Give a mode: 'append' "
                "adds all its rows; 'upsert', 'replace' and 'replace_partitions' remove old ones."
            )
        new.append(path)
        places[digest].append(_place(path))
    return new


def _is_another_day(path: Path, places: list[str], reading: Reading) -> bool:
    """Whether its name dates its rows, and otherwise than at those places with the same bytes.

    The hash cannot say so, since only the rows show whether a date in the name is used.
    """
    if reading.options.date or not (own := dates_in(path.name)):
        return False
    others = (dates_in(os.path.basename(ast.literal_eval(place))) for place in places)
    if not all(dates and dates != own for dates in others) or _place(path) in places:
        return False
    notes: list[str] = []
    with suppress(Error):
        next(reading.parts(path, notes))
    return any(isinstance(note, DateFromPath) for note in notes)
