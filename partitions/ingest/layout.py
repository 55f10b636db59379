"""Where the table is in a text file: its separator, and its header if it has one."""

import csv
import re
from collections.abc import Iterable, Iterator
from statistics import mode

from ...engine.errors import DataError
from .cells import MISSING
from .numbers import NUMBER
from .options import ReadOptions
from .stacked import stacked_header
from .text import Text
from .times import TIME

Record = tuple[int, list[str]]  # the line that it starts on, and its fields
_VALUE = re.compile(f"{NUMBER}|{TIME}")
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "'|'"}


class Layout:
    """Found from the first lines. `wanted` are columns that the header is known to hold."""

    def __init__(
        self, text: Text, options: ReadOptions, wanted: list[str], notes: list[str]
    ) -> None:
        path, given = text.path, options.column_names
        above = int(options.header) - 1 if options.header not in (None, "none") else 0
        tables = {each: _filled(text.head, each, above) for each in options.separator or "\t|;,"}
        self.separator = max(tables, key=lambda each: (_regularity(tables[each]), each == ","))
        if not (rows := tables[self.separator]):
            raise DataError(f"{path} is empty" + (f" from line {above + 1} on." if above else "."))
        if not options.separator and self.separator != ",":
            notes.append(f"Fields are separated by {_SEPARATORS[self.separator]}.")

        if options.header:
            first, headed = 0, options.header != "none"
        else:
            first, headed = _start(rows, {name.casefold() for name in wanted}, given)
        self.stack, self.padded = None, False
        for top in range(min(first + 1, 10) if headed and not given else 0):
            if found := stacked_header([fields for _, fields in rows[top : top + 3]]):
                first, (count, titles, self.stack) = top, found
                break
        else:
            count, titles = int(headed), rows[first][1] if headed else []
            self.padded = any(cell != cell.strip() for cell in rows[first][1][1:] if headed)
        line, body = rows[first][0], rows[first + count :]
        self.skip = _last_line(rows[first + count - 1]) if headed else line - 1
        if first:
            notes.append(f"Skipped {first} title {'rows' if first > 1 else 'row'}.")
        if not headed and not options.header:
            notes.append("The file has no header.")

        self.named = headed or bool(given)
        if not headed:
            titles = [""] * mode(len(fields) for _, fields in body)
        if given:
            if any("".join(fields[len(given) :]).strip() for _, fields in rows[first : first + 1]):
                raise DataError(f"{path} has more columns than the {len(given)} given in columns.")
            if len(given) > max(len(fields) for _, fields in rows):
                raise DataError(f"{path} has fewer columns than the {len(given)} given in columns.")
            titles = given + [""] * (len(titles) - len(given))
        self.names = [name.strip() or f"column_{i}" for i, name in enumerate(titles, 1)]
        # A margin, or a separator at the end of each line, makes a field but no column.
        used = {i for _, fields in body for i, field in enumerate(fields) if field.strip()}
        blank = (i for i, title in enumerate(titles) if not title.strip() and i not in used)
        self.spare = [self.names[i] for i in blank if self.named]
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            fix = "Name them all in columns (--columns)."
            raise DataError(f"{path}, line {line}: two columns are named {twice[0]!r}. {fix}")
        if odd := [name for name in self.names if re.fullmatch(r"\*|\^.*\$", name)]:
            raise DataError(f"{path}: rename column {odd[0]!r}, which Polars takes for a pattern.")


def records(lines: Iterable[str], separator: str, first: int) -> Iterator[Record]:
    reader, line = csv.reader(lines, delimiter=separator), first
    for fields in reader:
        yield line, fields
        line = first + reader.line_num


def _filled(lines: list[str], separator: str, above: int) -> list[Record]:
    rows = records(lines[above:], separator, above + 1)
    return [each for each in rows if "".join(each[1]).strip()]


def _last_line(record: Record) -> int:
    return record[0] + sum(field.count("\n") for field in record[1])


def _regularity(records: list[Record]) -> float:
    """How many records a separator splits, and splits alike; 0 unless it splits half."""
    widths = [len(fields) for _, fields in records if len(fields) > 1]
    if not widths or 2 * len(widths) < len(records):
        return 0
    return len(widths) + widths.count(mode(widths)) + min(mode(widths), 99) / 100


def _start(records: list[Record], wanted: set[str], given: list[str]) -> tuple[int, bool]:
    """The table's first record, and whether it is a header. Those above are a title, never data."""
    rows = [{i: cell.strip() for i, cell in enumerate(row) if cell.strip()} for _, row in records]
    width = mode(max(row) + 1 for row in reversed(rows))
    values = [{i for i, cell in row.items() if _VALUE.match(cell)} for row in rows]
    typed = {i for i in range(width) if 2 * sum(i in row for row in values) >= len(rows)}
    wanted = {name.casefold() for name in given} or wanted
    found = []
    for number, (row, value) in enumerate(zip(rows, values, strict=True)):
        if wanted and wanted <= {cell.casefold() for cell in row.values()} and len(row) > 1:
            return number, True
        present = {i for i in typed if row.get(i, "").lower() not in MISSING}
        # Given names, a doubtful row is data: it then fails aloud instead of going missing.
        if given and (present & value or not typed) and max(row) + 1 >= width:
            return next(((n, True) for n, full in found if full), (number, False))
        if present and present <= value:
            if not found:
                return number, False
            break
        if len(row) > 1 or width == 1 or (width == 2 and 1 in row):
            found.append((number, max(row) + 1 >= width))
    if not found:
        return 0, True
    widest = max(found, key=lambda each: each[1])[0]
    # Only numbers or times beneath its text show that a later, wider record is not data.
    own, *below = values[widest:]
    heads = any(
        i not in own and 2 * sum(i in row for row in below) >= len(below) > 0 for i in range(width)
    )
    return widest if heads else found[0][0], True
