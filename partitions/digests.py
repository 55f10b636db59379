"""The hashes by which a table knows the files that it has loaded."""

import gzip
import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from ..engine.budget import thread_count
from ..engine.errors import DataError
from ..engine.parallel import parallel_map, result_of
from ..engine.workers import Workers
from .ingest import ReadOptions
from .ingest.damage import reading
from .ingest.file_names import folder_values, is_gzipped, unpacked
from .syncing import started

_HASHED_AT_ONCE = 2**20


class Digests:
    def __init__(self, paths: list[Path], options: ReadOptions, workers: Workers | None) -> None:
        self._paths, self._digest, self._workers = paths, partial(_digest, options=options), workers
        self._stamps = {path: _stamp(path) for path in paths}
        self._found: dict[Path, str] = {}

    def found(self) -> dict[Path, str]:
        if not self._found:
            if self._workers is None:
                digests = parallel_map(self._digest, self._paths)
            else:
                from .spread_loading import of_each_file

                digests = of_each_file(self._workers, self._digest, self._paths)
            self._found = dict(zip(self._paths, digests, strict=True))
        return self._found

    @contextmanager
    def while_reading(self, paths: list[Path]) -> Iterator[None]:
        """It fails unless the block has read what was hashed, since a rerun goes by the hashes."""
        is_long = len(paths) == 1 and self._stamps[paths[0]][0] > _HASHED_AT_ONCE
        if is_long and not self._found and thread_count() > 1:
            # A lone file's hash takes one thread, so the others parse meanwhile.
            digest = started(self._digest, paths[0], (given_up := Event()).is_set)
            try:
                yield
                self._found = {paths[0]: result_of(digest)}
            finally:
                given_up.set()
                wait([digest])
        else:
            self.found()
            yield
        for path in paths:
            if _stamp(path) != self._stamps[path]:
                raise DataError(
                    f"{path} changed while it was being loaded. Load it once it is whole."
                )


def _stamp(path: Path) -> tuple[int, int, int]:
    with reading(path):
        about = path.stat()
    return about.st_size, about.st_mtime_ns, about.st_ino


def _digest(path: Path, is_given_up: Callable[[], bool] = bool, *, options: ReadOptions) -> str:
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
