"""What each format gives to the reader that all of them share."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import polars as pl

from .stacked import Stack


@dataclass(frozen=True)
class Part:
    frame: pl.DataFrame
    share: float  # of the file, up to its end; 1 only for the last
    place: Callable[[int], str]  # a row of the frame as a user would find it: "line 12"


class Source:
    """A file's rows, with values as the format gives them. It can be read more than once."""

    names: list[str]
    typed = False  # whether a column of text is known to be text
    named = True  # whether the names are more than positions
    footed = False  # whether the option footer applies
    separator = ","
    stack: Stack | None = None

    def sample(self) -> pl.DataFrame | None:
        """The first rows as text, if the format can parse plain floats while it splits."""
        return None

    def parts(self, floats: Collection[str] = ()) -> Iterator[Part]:
        """At least one. `floats` are columns that may come as floats instead of text."""
        raise NotImplementedError
