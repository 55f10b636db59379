"""From the rows that a format gives to those of a table."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from ...engine.errors import DataError, NotFoundError, OptionError
from .cells import CellError, mostly
from .columns import Column
from .context import Context, mark_of
from .file_names import key_from
from .options import DecimalMark, column, match, setting
from .source import Part
from .stacked import unstack
from .timestamps import Timestamps


class Reader:
    def __init__(self, path: Path, time: str | None, by: str | None, context: Context) -> None:
        self._path, self._context = path, context
        source, options = context.source, context.options
        self.time = time and self._column(time)
        self._halves: list[str] = []
        self.by, self._key = self._find_key(by)
        texts = (name.strip() for name in (options.text_columns or "").split(","))
        self._texts = {self._column(name) for name in texts if name}
        if self.time in (*self._texts, self.by) and self.time:
            raise OptionError(f"{path}: the time column {self.time!r} cannot also be text.")
        held = {name for name in source.names if context.stored(name) == pl.String}
        self._held_as_text = set() if source.typed else held - {*self._texts, self.by}
        self._texts |= self._held_as_text
        counted = (stored := context.stored(self.by or "")) is not None and stored.is_integer()
        if self.by in source.names and self.by and not counted:
            self._texts.add(self.by)
        context.free = [name for name in source.names if name not in (*self._texts, self.time)]

    def _column(self, name: str) -> str:
        try:
            return column(self._path, name, self._context.source.names)
        except NotFoundError as error:
            if self._context.source.named:
                raise
            fix = f"It has no header: name its columns, as in {setting('columns', 'time,price')}."
            raise NotFoundError(f"{error} {fix}") from None

    def _find_key(self, by: str | None) -> tuple[str | None, str | None]:
        """The key column's name, and its one value if the file's name gives that."""
        source, how = self._context.source, self._context.options.key_from_name
        if source.stack:
            if (
                by
                and not how
                and (match(by, source.names) or match(by, next(iter(source.stack.values()))))
            ):
                raise OptionError(f"{self._path}: its key is the ticker in its header, not {by!r}.")
            self._context.notes.append(f"The header's tickers make the column {by or 'Ticker'!r}.")
            return by or "Ticker", None
        if how is None:
            try:
                return by and self._column(by), None
            except NotFoundError as error:
                fix = f"To take it from the file's name, pass {setting('key_from_name', 'stem')}."
                raise NotFoundError(f"{error} {fix}") from None
        if not by:
            raise OptionError("key_from_name needs by (--by), to name the key's column.")
        if match(by, source.names):
            raise DataError(f"{self._path} has its own column {by!r}: leave out key_from_name.")
        key = key_from(self._path, how)
        self._context.notes.append(f"The key {key!r} comes from the file's path.")
        return by, key

    def parts(self) -> Iterator[tuple[pl.DataFrame, float]]:
        context, source = self._context, self._context.source
        columns = {
            name: Column(name, context, "text" if name in self._texts else None)
            for name in source.names
            if name != self.time and (name in self._texts or not source.typed)
        }
        others = [name for name in context.free if name != self.by]
        stamps = self.time and Timestamps(self._path, self.time, others, context)
        for part in context.parts(self._plain_floats()):
            done: dict[str, pl.Series | None] = {}
            if stamps:
                if not stamps.columns:
                    stamps.find(part.frame)
                    self._halves = [each.name for each in stamps.columns]
                halves = [self._read(part, each.name, each.read) for each in stamps.columns]
                done = {each.name: None for each in halves} | {stamps.name: stamps.complete(halves)}
            for name in columns:
                if name not in done:
                    done[name] = self._read(part, name, columns[name].read)
            for name in self._held_as_text:
                if mostly(part.frame[name].head(100).cast(pl.String), r"^-?\d+\.\d+$"):
                    context.notes.append(f"Numbers in {name!r} stay text, as the table has it.")
            values = (done.get(cells.name, cells) for cells in part.frame)
            frame = pl.DataFrame([each for each in values if each is not None])
            if self.by and source.stack:
                frame = unstack(frame, source.stack, self.by)
            elif self.by and self._key is not None:
                key = pl.repeat(self._key, frame.height, eager=True).alias(self.by)
                frame.insert_column(frame.get_column_index(self.time) + 1 if self.time else 0, key)
            yield frame, part.share

    def _read(self, part: Part, name: str, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
        try:
            return read(part.frame[name])
        except CellError as error:
            last = part.share == 1 and 0 < error.row == part.frame.height - 1
            if last and name == self.time and self._context.source.footed:
                error.args = (f"{error} To skip the last line, pass {setting('footer', '1')}.",)
            elif name != self.time and name in self._halves:
                error.args = (f"{error} To keep it apart, pass {setting('combine', 'none')}.",)
            raise error.at(f"{self._path}, {part.place(error.row)}", part.frame[name]) from None

    def _plain_floats(self) -> list[str]:
        """The columns that Polars can parse as it splits the lines, which is quickest."""
        context, source = self._context, self._context.source
        if context.options.missing or (sample := source.sample()) is None:
            return []
        mark = context.mark or mark_of(sample, context.free)
        if mark != "." and (mark or source.separator != "," or context.doubts_points(sample)):
            return []
        floats = [
            cells.name
            for cells in map(sample.get_column, context.free)
            if cells.cast(pl.Float64, strict=False).count() == cells.count()
            and cells.str.contains(".", literal=True).any()
        ]
        if floats and not mark:
            context.notes.append(DecimalMark.POINT_ASSUMED)
        context.mark = "." if floats else context.mark
        return floats
