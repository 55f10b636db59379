"""Loading files into a table, so that a rerun adds none of them twice."""

import gzip
import hashlib
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from enum import Enum, auto
from functools import partial
from itertools import accumulate
from pathlib import Path

from ..engine.budget import thread_count
from ..engine.errors import DataError
from ..engine.parallel import parallel_map, result_of
from ..engine.progress import expect
from ..engine.text import counted, printable
from ..engine.workers import Workers, current_workers
from .commit import Commit
from .feeding import Feed
from .frames import Layout
from .ingest import ReadOptions
from .ingest.damage import reading
from .ingest.file_names import folder_values, is_gzipped, unpacked
from .ingest.options import DecimalMark
from .modes import Writing

_log = logging.getLogger("splaydb")
_MOST_NOTES = 12
_HASHED_AT_ONCE = 2**20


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
    may_skip = skips and commit.find(name) is not None
    # A lone file's hash takes one thread, so the others parse meanwhile if nothing hangs on it.
    hashes_later = len(paths) == 1 and not may_skip and thread_count() > 1 and _is_long(paths[0])
    digests = {} if hashes_later else _digests(paths, options, workers)
    new = _not_yet_loaded(commit, name, digests, known) if skips and digests else paths
    before = _rows(commit, name) if how.mode not in ("append", "upsert") else 0
    notes: dict[str, list[Path]] = {}
    marks: dict[DecimalMark, Path] = {}
    hashing = _hashing(paths[0], options, digests) if hashes_later else nullcontext()
    with hashing, how.writer(commit, name, layout) as writer:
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
            writer.schema.id, "file", digests[path], commit.version, _place(path)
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


def _is_long(path: Path) -> bool:
    return path.stat().st_size > _HASHED_AT_ONCE


def _digests(paths: list[Path], options: ReadOptions, workers: Workers | None) -> dict[Path, str]:
    digest = partial(_digest, options=options)
    if workers is None:
        return dict(zip(paths, parallel_map(digest, paths), strict=True))
    from .spread_loading import of_each_file

    return dict(zip(paths, of_each_file(workers, digest, paths), strict=True))


@contextmanager
def _hashing(path: Path, options: ReadOptions, digests: dict[Path, str]) -> Iterator[None]:
    """`digests` has the file's once the block has ended."""
    given_up = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(_digest, path, options, given_up.is_set)
        try:
            yield
            digests[path] = result_of(digest)
        finally:
            given_up.set()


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


def _digest(path: Path, options: ReadOptions, is_given_up: Callable[[], bool] = bool) -> str:
    digest = hashlib.sha256()
    with reading(path), gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
        while not is_given_up() and (block := file.read(_HASHED_AT_ONCE)):
            digest.update(block)
    # The same bytes are other rows if the name gives their key or their date.
    if options.key_from_name or options.date:
        is_folder = "folder" in (options.key_from_name, options.date)
        digest.update(ascii((path.resolve().parent.name * is_folder, unpacked(path).name)).encode())
    if folders := folder_values(path):
        digest.update(ascii(folders).encode())
    return digest.hexdigest()


def _not_yet_loaded(
    commit: Commit, name: str, digests: dict[Path, str], known: Known
) -> list[Path]:
    table, records, new = commit.find(name), commit.records, {}
    refuses = known is Known.REFUSE_CHANGED
    known_paths = records.loaded_paths(table.schema.id) if table and refuses else set()
    for path, digest in digests.items():
        if table and records.has_mark(table.schema.id, "file", digest):
            continue
        if _place(path) in known_paths:
            raise DataError(
                f"{path} has changed since it was loaded into {name!r}. Give a mode: 'append' "
                "adds all its rows; 'upsert', 'replace' and 'replace_partitions' remove old ones."
            )
        new.setdefault(digest, path)
    return list(new.values())
