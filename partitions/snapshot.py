"""A data set as it stood at one moment."""

from functools import cached_property

from ..engine.errors import NotFoundError, suggest
from .files import ColumnFiles
from .keys import Keys
from .reader import StoredTable
from .records import Records


class Snapshot:
    def __init__(self, records: Records, files: ColumnFiles, known_keys: dict[int, Keys]) -> None:
        self.records, self._files, self._known_keys = records, files, known_keys
        self._tables: dict[int, StoredTable] = {}

    @cached_property
    def _ids(self) -> dict[str, int]:
        return self.records.table_ids()

    @property
    def names(self) -> list[str]:
        return sorted(self._ids)

    def find(self, name: str) -> StoredTable | None:
        """As in SQL, letter case does not matter."""
        wanted = str(name).lower()
        id = next((id for known, id in self._ids.items() if known.lower() == wanted), None)
        if id is None:
            return None
        if id not in self._tables:
            # Keys are only ever added, so a later snapshot's serve an earlier one too.
            keys = self._known_keys.get(id) or Keys()
            keys = self._known_keys[id] = keys.including(self.records.keys_from(id, len(keys)))
            self._tables[id] = StoredTable(self.records.schema(id), keys, self.records, self._files)
        return self._tables[id]

    def table(self, name: str) -> StoredTable:
        if table := self.find(name):
            return table
        raise NotFoundError(f"there is no table {name!r}. {suggest(name, self.names)}")
