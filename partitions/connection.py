"""A connection to SQLite that a forked child leaves alone.

The child's copy shares the log's index with the parent, but none of its locks. Even to roll it back
or close it could undo the parent's work, and Python does both as it tidies up in the child.
"""

import ctypes
import os
import sqlite3
import weakref
from typing import Any

_opened: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class Connection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._process = os.getpid()
        _opened.add(self)

    @property
    def in_transaction(self) -> bool:
        # By the id, since a child ends other threads' transactions before any hook of fork runs.
        return super().in_transaction and self._process == os.getpid()

    def rollback(self) -> None:
        if self.in_transaction:
            super().rollback()


def _never_close() -> None:
    for connection in _opened:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close)
