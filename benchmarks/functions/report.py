"""The results so far, kept in a file so that a run can go on, and written as a Markdown table."""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path

from ..command import milliseconds
from .races import Timing

_HEADS = ["function", "peer", "rows", "peer, ms", "bytes, ms", "SQL", "Python"]
_HEADS += ["small: peer, ms", "small: SQL", "small: Python", "command line"]
HEADING = f"| {' | '.join(_HEADS)} |\n|---|---|{'--:|' * (len(_HEADS) - 2)}"

# The size, the interface, and the fields of a `Timing` that hold the peer's time and ours.
_COUNTED = [
    ("large", "Python", "theirs", "python"),
    ("large", "SQL", "theirs", "sql"),
    ("large", "command line", "script", "command"),
    ("small", "Python", "theirs", "python"),
    ("small", "SQL", "theirs", "sql"),
]


class Results:
    """For each function, its small and its large `Timing`, or else why it failed."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._kept, self.page = folder / "functions.json", folder / "functions.md"
        kept = json.loads(self._kept.read_text()) if self._kept.exists() else {}
        self.by_name: dict[str, list[Timing] | str] = {
            name: x if isinstance(x, str) else [Timing(*each) for each in x]
            for name, x in kept.items()
        }

    def has_timed(self, name: str) -> bool:
        return isinstance(self.by_name.get(name), list)

    def add(self, name: str, result: list[Timing] | str) -> None:
        self.by_name[name] = result
        self._kept.with_suffix(".new").write_text(json.dumps(self.by_name))
        self._kept.with_suffix(".new").replace(self._kept)
        self.page.write_text(f"{self.table(self.by_name)}\n", encoding="utf-8")

    def table(self, names: Iterable[str]) -> str:
        return "\n".join([HEADING, *map(self.row, sorted(names, key=self._rank))])

    def summary(self, names: Iterable[str]) -> str:
        """Of those that have a peer. The goal is 2x that, or within 1.5x of moving the bytes."""
        timed = [x for name in names if isinstance(x := self.by_name[name], list) and x[1].peer]
        lines = [f"| input | interface | median ratio | of {len(timed)}: at least 2 |"]
        lines[0] += " or near its bytes | under 1 |\n|---|---|--:|--:|--:|--:|"
        for size, interface, theirs, ours in _COUNTED:
            timings = [x[size == "large"] for x in timed]
            pairs = [(getattr(x, theirs), getattr(x, ours), x.moving) for x in timings]
            if ratios := [peer / own for peer, own, _ in pairs if own]:
                near = sum(peer >= 2 * own or own <= 1.5 * moving for peer, own, moving in pairs)
                cells = [size, interface, f"{statistics.median(ratios):.2f}"]
                cells += [sum(x >= 2 for x in ratios), near, sum(x < 1 for x in ratios)]
                lines.append(f"| {' | '.join(map(str, cells))} |")
        return "\n".join(lines)

    def _rank(self, name: str) -> tuple[int, float]:
        """Failures, then the worst large ratio first, and last those without a peer."""
        if isinstance(result := self.by_name[name], str):
            return 0, 0
        large = result[1]
        return 1 + (not large.peer), large.theirs / max(large.sql, large.python)

    def row(self, name: str) -> str:
        if isinstance(result := self.by_name[name], str):
            return f"| `{name}` | failed: {result.replace('|', '¦')} |"
        small, large = result
        cells = [f"`{name}`", " / ".join(dict.fromkeys([large.peer, small.peer]))]
        cells += [f"{large.rows:,}", *_cells(large), *_cells(small)]
        cells.insert(4, milliseconds(large.moving))
        cells += [_ratio(large.script or 0, large.command) if large.command else ""]
        return f"| {' | '.join(cells)} |"


def _cells(timing: Timing) -> list[str]:
    ratios = (_ratio(timing.theirs, ours) for ours in (timing.sql, timing.python))
    return [milliseconds(timing.theirs) if timing.peer else "", *ratios]


def _ratio(theirs: float, ours: float) -> str:
    if not theirs:
        return f"({milliseconds(ours)})"
    return f"{theirs / ours:,.{2 if 10 * theirs >= ours else 3}f} ({milliseconds(ours)})"
