"""Files that run newest first. The store sorts by time, but keeps equal times in the order of
their arrival, so such a file must arrive from its end."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import polars as pl

Parts = Iterator[tuple[pl.DataFrame, float]]


def oldest_first(parts: Parts, time: str, by: str | None, notes: list[str]) -> Parts:
    """`parts`, reversed if no key's time ever rises and some key's falls.

    Parts wait on disk until a rise shows; in most files the first rows show one.
    """
    with ExitStack() as stack:
        waiting: list[tuple[Path, float]] = []
        folder, last, fell = None, None, False
        for frame, share in parts:
            key = frame[by] if by else pl.repeat(0, frame.height, eager=True)
            rows = pl.DataFrame({"key": key, "time": frame[time]})
            rows = rows if last is None else pl.concat([last, rows], how="vertical_relaxed")
            rises = _steps(rows.head(2000))[0]
            if not rises:
                rises, falls = _steps(rows)
                fell |= falls
            if rises or share == 1:
                break
            folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            waiting.append((folder / str(len(waiting)), share))
            frame.write_ipc(waiting[-1][0], compression="lz4")
            last = rows.unique("key", keep="last") if rows.height else None
        else:
            raise AssertionError("the last part's share is 1")
        if fell and not rises:
            notes.append("The rows run newest first, so equal times are taken from the bottom up.")
            frames = chain([frame], (pl.read_ipc(file) for file, _ in reversed(waiting)))
            shares = [*(each for _, each in waiting), share]
            yield from zip((each.reverse() for each in frames), shares, strict=True)
        else:
            yield from ((pl.read_ipc(file), each) for file, each in waiting)
            yield frame, share
    del frame, rows, key
    yield from parts


def _steps(rows: pl.DataFrame) -> tuple[bool, bool]:
    """Whether any key's time rises, and whether any falls."""
    if rows.height < 2:
        return False, False
    rows = rows.with_columns(before=pl.col("time").shift().over("key"))
    return (rows["time"] > rows["before"]).any(), (rows["time"] < rows["before"]).any()
