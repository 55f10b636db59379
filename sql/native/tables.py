"""The tables that a statement can name."""

from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote

from ...partitions.batches import Batch
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.reader import StoredTable
from ...partitions.schema import Schema
from ...partitions.snapshot import Snapshot
from .logical import HIDDEN, quoted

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
_ALIAS = f"{HIDDEN}stored "


def alias_of(name: str) -> str:
    """For a view of that name to read the table by. DuckDB cannot take it for a file's."""
    return quoted(_ALIAS + name.replace("%", "%25").replace(".", "%2E"))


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
        if name.startswith(_ALIAS):
            name = unquote(name.removeprefix(_ALIAS))
        return self.own.get(name.lower()) or self.snapshot.find(name)

    def __getitem__(self, name: str) -> Table:
        return self.find(name) or self.snapshot.table(name)
