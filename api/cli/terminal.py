"""Messages for people, in which stored text stays text."""

import os
import sys
from contextlib import suppress
from typing import TextIO

from ...engine.text import printable


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    print(printable(text))


def note(text: str) -> None:
    """What is no part of the result."""
    _flush()
    print(printable(text), file=sys.stderr)


def complain(message: str, label: str = "splaydb:") -> None:
    _flush()
    label = f"\x1b[1;31m{label}\x1b[0m" if has_colour(sys.stderr) else label
    print(label, printable(message), file=sys.stderr)


def _flush() -> None:
    """So that a log of both streams is in order."""
    with suppress(OSError):
        sys.stdout.flush()
