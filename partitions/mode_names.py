"""The names of the ways to write, for those who need them without the code that writes."""

from typing import Literal, get_args

Mode = Literal["append", "replace_partitions", "replace", "overwrite", "upsert"]
MODES: tuple[Mode, ...] = get_args(Mode)
