"""Kill a writer at random moments, and check that no acknowledged commit is lost or partial.

    python -m benchmarks.kills [N]

Each writer is forked from this process, which never connects. It first checks what the last
one left, and then commits until it is killed.
"""

import argparse
import datetime as dt
import itertools
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import splaydb

Row = tuple[dt.datetime, str, int, int]
State = dict[str, list[Row]]
Action = Callable[[splaydb.Database], object]

COLUMNS = ("time", "sym", "id", "v")
DAYS = [dt.datetime(2024, 1, day) for day in range(1, 5)]
KINDS = ["append"] * 6 + ["replace_partitions", "replace", "overwrite", "upsert", "delete"]
KINDS += ["transaction", "transaction", "drop", "restore", "compact", "compress", "vacuum"]
LONGEST_LIFE = 0.06
# Starting SQL takes longer than a writer lives, so only some use it, and start it beforehand.
SQL_EVERY = 20


def write(db: splaydb.Database, table: str, rows: list[Row], **options: object) -> None:
    frame = dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
    db.write(table, frame, time="time", by="sym", partition="day", **options)


def commits(writer: int, state: State) -> Iterator[tuple[Action, State]]:
    """A writer's commits, each with the state that it leads to."""
    rng, ids = random.Random(writer), itertools.count(writer * 10**9)
    kinds = KINDS + ["update"] * 6 * (writer % SQL_EVERY == 0)
    earlier = None
    while True:
        kind = rng.choice(kinds) if "trade" in state else "append"
        days = rng.sample(DAYS, 1 if kind == "replace" else rng.randint(1, 3))
        rows = [
            (rng.choice(days) + dt.timedelta(hours=i % 12), f"S{rng.randrange(50)}", next(ids), i)
            for i in range(rng.choices([1, 10, 100, 5000], [10, 10, 10, 1])[0])
        ]
        if kind == "restore" and earlier:  # an empty data set has no version
            action, after = (lambda db: db.restore(db.version - 1)), earlier
        else:
            action, after = plan(kind, state, rows)
        yield action, after
        # Only a commit that changes rows is sure to make a version.
        earlier, state = state if after != state else None, after


def plan(kind: str, state: State, rows: list[Row]) -> tuple[Action, State]:
    old = state.get("trade", [])
    start = rows[0][0].replace(hour=0)
    end = start + dt.timedelta(hours=6)
    outside = [row for row in old if not start <= row[0] < end]

    def both_tables(db: splaydb.Database) -> None:
        with db.transaction():
            write(db, "trade", rows)
            write(db, "quote", rows, mode="overwrite")

    match kind:
        case "transaction":
            return both_tables, {"trade": old + rows, "quote": rows}
        case "drop" if "quote" in state:
            return lambda db: db.drop("quote"), {"trade": old}
        case "compact":
            return lambda db: db["trade"].compact(), state
        case "compress":
            return lambda db: db["trade"].compress(before=start.date()), state
        case "vacuum":
            return lambda db: db.vacuum(keep=2), state
        case "delete":
            return lambda db: db["trade"].delete(start=start, end=end), state | {"trade": outside}
        case "update":
            new = [(*row[:3], row[3] + (row[2] % 3 == 0)) for row in old]
            query = "UPDATE trade SET v = v + 1 WHERE id % 3 = 0"
            return lambda db: db.sql(query), state | {"trade": new}
        case "replace_partitions":
            days = {row[0].date() for row in rows}
            kept, options = [row for row in old if row[0].date() not in days], {"mode": kind}
        case "replace":
            rows = [row for row in rows if row[0] < end]
            kept, options = outside, {"mode": kind, "start": start, "end": end}
        case "overwrite":
            kept, options = [], {"mode": kind}
        case "upsert":
            rows = [(*row[:3], row[3] - 1) for row in old[:5]] + rows
            kept, options = old[5:], {"mode": kind, "match": ["id"]}
        case _:
            kept, options = old, {}
    return lambda db: write(db, "trade", rows, **options), state | {"trade": kept + rows}


def run_writer(folder: Path, writer: int, possible: list[State], pipe: Connection) -> None:
    """Sends which possible state it found, or else a complaint; then None after each commit."""
    db = splaydb.connect(folder)
    found = {name: sorted(db[name].read().rows()) for name in db.tables}
    expected = [{name: sorted(rows) for name, rows in state.items()} for state in possible]
    if problems := db.check():
        pipe.send(f"check found {problems}")
    elif found not in expected:
        pipe.send("the rows are those of neither the last acknowledged commit nor the next")
    else:
        if writer % SQL_EVERY == 0 and "trade" in db:
            db.sql("SELECT sum(v) FROM trade")
        pipe.send(which := expected.index(found))
        for action, _ in commits(writer, possible[which]):
            action(db)
            pipe.send(None)


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill a writer at random moments.")
    parser.add_argument("kills", type=int, nargs="?", default=1000)
    kills = parser.parse_args().kills
    context, rng = multiprocessing.get_context("fork"), random.Random(0)
    possible: list[State] = [{}]
    acknowledged = unacknowledged = 0
    with tempfile.TemporaryDirectory(prefix="splaydb-kills-") as folder:
        # One more writer than kills, to check the last.
        for writer in range(kills + 1):
            receiver, sender = context.Pipe(duplex=False)
            arguments = Path(folder), writer, possible, sender
            process = context.Process(target=run_writer, args=arguments)
            process.start()
            sender.close()
            messages = received(receiver)
            try:
                which = next(messages, "the data set cannot be read")
                if not isinstance(which, int):
                    sys.exit(f"after kill {writer:,}: {which}")
                # A process's first commit is slow, and would otherwise take most of the kills.
                done = len(list(itertools.islice(messages, int(rng.random() < 0.8))))
                time.sleep(rng.uniform(0, LONGEST_LIFE))
            finally:
                process.kill()
                process.join()
            if process.exitcode != -signal.SIGKILL:
                sys.exit(f"after kill {writer:,}: the next writer failed")
            done += len(list(messages))
            planned = itertools.islice(commits(writer, possible[which]), done + 1)
            possible = [possible[which], *(state for _, state in planned)][-2:]
            acknowledged += done if writer < kills else 0
            unacknowledged += which
    print(
        f"{kills:,} kills: all {acknowledged:,} acknowledged commits survived, "
        f"{unacknowledged:,} more landed whole, and none was partial"
    )


def received(pipe: Connection) -> Iterator[int | str | None]:
    with pipe:
        while True:
            try:
                yield pipe.recv()
            except EOFError:
                return


if __name__ == "__main__":
    main()
