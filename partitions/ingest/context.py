"""What holds for a whole file, although it is read a part at a time."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

import polars as pl

from .cells import tidy
from .numbers import decimal_mark
from .options import DecimalMark, ReadOptions, match
from .source import Part, Source

SAMPLE = 1000


class Context:
    """A decision is made once, by the first part that needs it. If that part leaves it open,
    the later ones are read ahead; if a later one contradicts it, that is an error."""

    def __init__(
        self,
        source: Source,
        stored: Mapping[str, pl.DataType],
        options: ReadOptions,
        notes: list[str],
    ) -> None:
        self.source, self.options, self.notes = source, options, notes
        self._stored = dict(stored)
        self.mark = options.decimal
        self.free: list[str] = []  # the columns whose type is up to their values
        self._searched = False
        self._part: tuple[int, Part] | None = None

    def stored(self, name: str) -> pl.DataType | None:
        dtype = self._stored.get(match(name, self._stored) or "")
        return None if dtype == pl.Null else dtype

    def parts(self, floats: list[str]) -> Iterator[Part]:
        for self._part in enumerate(self.source.parts(floats)):  # noqa: B020
            yield self._part[1]

    def ahead(self) -> Iterator[pl.DataFrame]:
        """The part at hand and those after it, as the format gives them."""
        assert self._part
        number, part = self._part
        yield part.frame
        if part.share < 1:
            yield from (each.frame for each in islice(self.source.parts(), number + 1, None))

    def decimal(self) -> str | None:
        """The decimal mark, if any number in the file shows it."""
        if self.mark is None and not self._searched:
            self._searched = True
            self.mark = next(filter(None, (mark_of(f, self.free) for f in self.ahead())), None)
            if self.mark == ",":
                self.notes.append(DecimalMark.COMMA_FOUND)
        return self.mark

    def doubts_points(self, frame: pl.DataFrame | None = None) -> bool:
        """Whether 1.234 may be a thousand: semicolons and 17.08.2023 go with decimal commas."""
        head = (next(self.ahead()) if frame is None else frame).select(pl.col(pl.String)).head(10)
        return self.source.separator == ";" or any(
            cells.str.contains(r"^\s*\d\d?\.\d\d?\.\d\d").any() for cells in head
        )

    @cached_property
    def first_values(self) -> dict[str, pl.Series]:
        """A sample of each column that has values from here on. One pass serves them all."""
        found: dict[str, pl.Series] = {}
        for frame in self.ahead():
            for name in set(self.free) - found.keys():
                cells = frame[name]
                if not cells.dtype.is_nested() and len(
                    values := self.sample(cells.cast(pl.String))
                ):
                    found[name] = values
            if len(found) == len(self.free):
                break
        return found

    def sample(self, cells: pl.Series) -> pl.Series:
        """Tidy values from all over `cells`, to be fair to a column that starts empty."""
        present = cells.drop_nulls()
        sample = tidy(present.gather_every(len(present) // SAMPLE + 1), self.options.missing)
        return (sample if sample.count() else tidy(present, self.options.missing)).drop_nulls()


def mark_of(frame: pl.DataFrame, names: list[str]) -> str | None:
    texts = [frame[name] for name in names if frame[name].dtype == pl.String]
    marked = [cells.filter(cells.str.contains("[.,]")) for cells in texts]
    if not marked:
        return None
    spread = [cells.gather_every(len(cells) // SAMPLE + 1) for cells in marked]
    marks = (decimal_mark(pl.concat(each).str.strip_chars()) for each in (spread, marked))
    return next(filter(None, marks), None)
