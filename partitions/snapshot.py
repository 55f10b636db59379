"""A data set as it stood at one moment."""

from dataclasses import dataclass, field
from typing import Any

from ..engine.errors import NotFoundError, suggest
from .files import ColumnFiles
from .history import kept_version
from .keys import Keys
from .reader import StoredTable
from .records import Records
from .schema import Schema


@dataclass
class Definitions:
    """What has been read of one version's tables and views. Its snapshots share that."""

    version: int | None = None
    ids: dict[str, int] | None = None
    views: dict[str, str] | None = None
    tables: dict[int, tuple[Schema, Keys]] = field(default_factory=dict)


class Snapshot:
    def __init__(
        self,
        records: Records,
        files: ColumnFiles,
        known_keys: dict[int, Keys],
        definitions: Definitions | None = None,
    ) -> None:
        self.records, self.files, self._known_keys = records, files, known_keys
        self._tables: dict[int, StoredTable] = {}
        self._known = definitions or Definitions()

    def at(self, version: Any) -> "Snapshot":
        """An earlier version, whose files stay for as long as this snapshot's do."""
        records = self.records.at(kept_version(self.records, version))
        return Snapshot(records, self.files, self._known_keys)

    def forget(self) -> None:
        self._tables, self._known = {}, Definitions()

    @property
    def latest_version(self) -> int:
        return self.records.latest_version() if self._known.version is None else self._known.version

    @property
    def _ids(self) -> dict[str, int]:
        if self._known.ids is None:
            self._known.ids = self.records.table_ids()
        return self._known.ids

    @property
    def views(self) -> dict[str, str]:
        """The query of each, by its name."""
        if self._known.views is None:
            self._known.views = self.records.views()
        return self._known.views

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
            self._tables[id] = StoredTable(*self._definition(id), self.records, self.files)
        return self._tables[id]

    def _definition(self, id: int) -> tuple[Schema, Keys]:
        if found := self._known.tables.get(id):
            return found
        # Keys are only ever added, so a later snapshot's serve an earlier one too.
        keys = self._known_keys.get(id) or Keys()
        keys = self._known_keys[id] = keys.including(self.records.keys_from(id, len(keys)))
        found = self.records.schema(id), keys
        if self._known.version is not None:
            self._known.tables[id] = found
        return found

    def table(self, name: str) -> StoredTable:
        if table := self.find(name):
            return table
        if self.find_view(name):
            raise NotFoundError(f"{name!r} is a view, and not a table")
        raise NotFoundError(f"there is no table {name!r}. {suggest(name, self.names)}")
