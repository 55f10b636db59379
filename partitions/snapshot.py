"""A data set as it stood at one moment."""

from functools import cached_property
from typing import Any

from ..engine.errors import NotFoundError, suggest
from .files import ColumnFiles
from .history import kept_version
from .keys import Keys
from .reader import StoredTable
from .records import Records


class Snapshot:
    def __init__(self, records: Records, files: ColumnFiles, known_keys: dict[int, Keys]) -> None:
        self.records, self.files, self._known_keys = records, files, known_keys
        self._tables: dict[int, StoredTable] = {}

    def at(self, version: Any) -> "Snapshot":
        """An earlier version, whose files stay for as long as this snapshot's do."""
        records = self.records.at(kept_version(self.records, version))
        return Snapshot(records, self.files, self._known_keys)

    def forget(self) -> None:
        self._tables = {}
        for name in ("_ids", "views"):
            vars(self).pop(name, None)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return self.records.table_ids()

    @cached_property
    def views(self) -> dict[str, str]:
        """The query of each, by its name."""
        return self.records.views()

    @property
    def names(self) -> list[str]:
        return sorted(self._ids)

    def find_view(self, name: str) -> str | None:
        """Its name as stored."""
        return next((known for known in self.views if known.lower() == str(name).lower()), None)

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
            self._tables[id] = StoredTable(self.records.schema(id), keys, self.records, self.files)
        return self._tables[id]

    def table(self, name: str) -> StoredTable:
        if table := self.find(name):
            return table
        if self.find_view(name):
            raise NotFoundError(f"{name!r} is a view, and not a table")
        raise NotFoundError(f"there is no table {name!r}. {suggest(name, self.names)}")
