"""Names of tables and columns, and the file names that stand for them."""

import re
from collections.abc import Collection

from ..engine.errors import DataError, StoreError

_LONGEST_STEM = 48
_SAFE = re.compile(r"[a-z_][a-z0-9_-]*")
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not name or "\0" in name:
        raise DataError(f"a {what} needs a name that is text and not empty, not {name!r}")


def file_stem(name: str, taken: Collection[str]) -> str:
    """A file name like `name` that is safe on any system and is never a partition's."""
    base = re.sub(r"[^a-z0-9_]", "_", name.lower())[:_LONGEST_STEM]
    if base[0].isdigit() or _WINDOWS_DEVICES.fullmatch(base):
        base = f"_{base}"
    stem, number = base, 1
    while stem in taken:
        number += 1
        stem = f"{base}-{number}"
    return stem


def trusted_stem(stem: str) -> str:
    """A file name from a catalog, which must not lead out of its data set."""
    if not _SAFE.fullmatch(stem):
        raise StoreError(f"the catalog is damaged: {stem!r} is not a file name that splaydb makes")
    return stem
