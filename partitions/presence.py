"""Telling other processes that a catalog is open here, in a way that cannot be lost.

SQLite uses POSIX locks, which a process loses when it closes any descriptor of the file: copying
an open data set does that. Another process would then take itself for the last user, and delete
the log from under us. Linux has locks that belong to one descriptor, so we repeat two with those.
"""

import os
import struct
import sys
import threading
from collections import Counter
from pathlib import Path

# The bytes that each of SQLite's connections holds for reading: (suffix, start, length).
_LOCKS = (("", 0x40000002, 510), ("-shm", 128, 1))

# By inode. Closing these descriptors drops SQLite's locks too, so only the last user does.
_descriptors: dict[tuple[int, int], list[int]] = {}
_users: Counter[tuple[int, int]] = Counter()
_lock = threading.RLock()


class Presence:
    """Make one while a connection is open, and `leave` when the connections are idle."""

    def __init__(self, catalog: Path) -> None:
        about = catalog.stat()
        self._file = about.st_dev, about.st_ino
        with _lock:
            if not _users[self._file]:
                _descriptors[self._file] = [_hold(f"{catalog}{s}", *span) for s, *span in _LOCKS]
            _users[self._file] += 1

    def leave(self) -> None:
        with _lock:
            _users[self._file] -= 1
            if not _users[self._file]:
                for descriptor in _descriptors.pop(self._file):
                    os.close(descriptor)


def _hold(path: str, start: int, length: int) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    if sys.platform == "linux":
        import fcntl

        def lock(command: int, kind: int) -> int:
            request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
            return struct.unpack_from("h", fcntl.fcntl(descriptor, command, request))[0]

        # A lock on the log's index says that it is up to date. SQLite takes none where it cannot
        # write and is alone, since it could not rebuild an index that a crash or a copy left stale.
        if os.access(path, os.W_OK) or lock(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK:
            lock(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK)
    return descriptor
