"""What reading has worked out about segments, which never change, for the next query."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..engine.limits import room

T = TypeVar("T")
# It makes a value, and gives its bytes; or None for them if it must not be kept.
Maker = Callable[[], tuple[T, int | None]]


class Kept:
    """The values that were used last. They may hold loaded files, so `clear` it when any go."""

    def __init__(self, most_bytes: int = 2**27, share: int = 16, most_values: int = 512) -> None:
        """It also holds no more than one `share` of the room."""
        self._most_bytes, self._share, self._most_values = most_bytes, share, most_values
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes, self._era, self._lock = 0, 0, threading.Lock()

    @property
    def capacity(self) -> int:
        return min(self._most_bytes, room() // self._share)

    def get(self, key: Hashable, make: Maker[T]) -> T:
        with self._lock:
            if found := self._values.get(key):
                self._values.move_to_end(key)
                return found[0]
            era = self._era
        (value, size), most = make(), self.capacity
        with self._lock:
            if size is not None and size <= most and era == self._era and key not in self._values:
                self._values[key] = value, size
                self._bytes += size
                while self._bytes > most or len(self._values) > self._most_values:
                    self._bytes -= self._values.popitem(last=False)[1][1]
        return value

    def clear(self) -> None:
        with self._lock:
            self._values, self._bytes, self._era = OrderedDict(), 0, self._era + 1


# By their content, so all of a process's databases share them.
kept_models = Kept()
