"""The tables that a statement can name."""

from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any, Protocol

from ...partitions.batches import Batch
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable
from ...partitions.schema import Schema
from ...partitions.snapshot import Snapshot

if TYPE_CHECKING:
    from ..given_frames import GivenFrame


class ComputedTable(Protocol):
    schema: Schema

    @property
    def keys(self) -> Keys: ...

    @property
    def rows(self) -> int:
        """A guess."""
        ...

    def batches(self, names: Set[str], selection: Selection) -> list[Callable[[], Batch | None]]:
        """How to get its rows. They must be started in this order, and hold the selection."""
        ...


Table = StoredTable | ComputedTable


class Tables:
    """The stored ones, and before them data frames and flows, by their names in lower case."""

    def __init__(self, snapshot: Snapshot, own: dict[str, Table] | None = None) -> None:
        self.snapshot, self.own = snapshot, own or {}
        # Those of them that the caller has given.
        self.frames: dict[str, GivenFrame] = {
            name: given
            for name, each in self.own.items()
            if (given := getattr(each, "given", None))
        }
        # The blobs of the models that travel through the statement as their hashes.
        self.lent: dict[Any, bytes] = {}
        # If it is a list, it gets each scan that DuckDB binds.
        self.scans: list[Any] | None = None
        # If it is a set, it gets the columns of durations whose nanoseconds an INTERVAL has lost.
        self.cut_columns: set[str] | None = None

    def find(self, name: str) -> Table | None:
        return self.own.get(name.lower()) or self.snapshot.find(name)

    def __getitem__(self, name: str) -> Table:
        return self.find(name) or self.snapshot.table(name)
