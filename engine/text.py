"""Users' text in a terminal or a page."""

import html
import re
import unicodedata

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
# Accents, joiners and the like, which take no room of their own.
_UNSPACED = ("Mn", "Me", "Cf")


def printable(text: str) -> str:
    """The text with nothing left in it that a terminal would obey."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(value: object) -> str:
    """As `printable`, for a name or a label, which must not break its line either."""
    return printable(str(value)).replace("\n", "\\n")


def as_html(text: str, wraps: bool = False) -> str:
    """In `pre`, since MathJax would read dollar signs anywhere else."""
    style = "margin:0;padding:0;border:0;background:none;line-height:1.2;white-space:pre"
    style += "-wrap" * wraps
    return f'<pre style="{style}">{html.escape(printable(text))}</pre>'


def printed_width(line: str) -> int:
    if line.isascii():
        return len(line)
    spaced = (c for c in line if unicodedata.category(c) not in _UNSPACED)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spaced)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
