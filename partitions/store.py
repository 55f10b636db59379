"""A data set on disk: its snapshots and its commits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..engine.errors import NotFoundError, StoreError
from .catalog import FILE_NAME, Catalog
from .commit import Commit, remove_files
from .files import ColumnFiles, sync
from .keys import Keys
from .segments import Segment
from .snapshot import Snapshot
from .times import time_zone


def is_data_set(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


class Store:
    def __init__(self, folder: Path, timezone: str | None, create: bool) -> None:
        if timezone is not None:
            time_zone(timezone)
        self.root = folder.expanduser().resolve()
        with self._explaining("open"):
            if not is_data_set(self.root):
                if not create:
                    raise NotFoundError(f"there is no data set at {folder}")
                self.root.mkdir(parents=True, exist_ok=True)
                sync(self.root.parent)
            self._catalog = Catalog(self.root)
        self._files = ColumnFiles(self.root)
        self._known_keys: dict[int, Keys] = {}
        self._log_ends: dict[int, int] = {}
        self._reclaiming = threading.Lock()
        with self._catalog.reading() as records:
            self.timezone = records.setting("timezone") or "UTC"
        if timezone not in (None, self.timezone):
            with self._catalog.writing() as records:
                self.timezone = str(timezone)
                records.set_setting("timezone", self.timezone)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Its files stay on disk until the block ends, whatever is committed meanwhile."""
        with self._catalog.reading() as records:
            yield Snapshot(records, self._files, self._known_keys)

    @contextmanager
    def commit(self, operation: str) -> Iterator[Commit]:
        # Before as well as after: readers that held files back last time have had time to end.
        self._reclaim()
        with self._explaining("write to"), self._catalog.writing() as records:
            commit = Commit(records, self._files, self._known_keys, operation)
            try:
                yield commit
                commit.sync_files()
            except BaseException:
                commit.remove_files()
                raise
        self._known_keys.update(commit.keys_by_table)
        self._reclaim()

    def _reclaim(self) -> None:
        """Delete the files that commits replaced, once no reader can need them."""
        # A failure here loses nothing, and the next commit tries again.
        with suppress(OSError, StoreError):
            with self._catalog.reading() as records:
                retired = records.retired_segments()
            if not (retired := self._unseen(retired)):
                return
            self._files.forget({segment.id for _, segment in retired})
            # As a writer, so that no other is about to use a folder that this removes.
            with self._catalog.writing() as records:
                paths = []
                for table_id, segment in retired:
                    place = records.schema(table_id), segment.partition, segment.id
                    paths += [self._files.path(*place, stem) for stem in segment.files]
                    records.delete_segment(segment)
                remove_files(paths, self.root)

    def _unseen(self, retired: list[tuple[int, Segment]]) -> list[tuple[int, Segment]]:
        """Those whose retirement every reader has seen.

        A retirement lies within the log as it was when we first met it. SQLite starts the log
        again only when every reader has seen all of it.
        """
        if not retired:
            return []
        # One at a time, so that each length is compared with an earlier one.
        with self._reclaiming:
            logged, seen = self._catalog.checkpoint()
            ends = {segment.id: self._log_ends.get(segment.id, logged) for _, segment in retired}
            self._log_ends = ends
        return [each for each in retired if not seen < ends[each[1].id] <= logged]

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
            raise StoreError(f"cannot {action} {self.root}: {reason or error}") from None

    def close(self) -> None:
        self._catalog.close()
        self._files.forget()
