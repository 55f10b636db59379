"""Random sequences of operations, against lists of dicts."""

import copy
import datetime as dt
import itertools
import random
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
import pytest

import splaydb

LAYOUT = {"time": "time", "by": "sym", "partition": "day"}
TYPES = {"time": pl.Datetime("us"), "sym": pl.String, "id": pl.Int64, "v": pl.Int64}
NAMES, EXTRAS, KEYS = ("p", "q", "r"), ("x", "y", "z"), ("a", "B", "", None)
DAYS = [dt.datetime(2024, 1, day) for day in (1, 2, 3)]
MOMENTS = [day + dt.timedelta(hours=hour) for day in DAYS for hour in (0, 12, 23)]


class Abandoned(Exception):
    pass


@dataclass
class Model:
    """A table. Its rows are in order of arrival, and lack the columns in which they are NULL."""

    columns: list = field(default_factory=lambda: list(TYPES))
    rows: list = field(default_factory=list)
    batch_ids: list = field(default_factory=list)

    def in_order(self):
        def place(row):
            return row["time"].date(), row["sym"] is None, row["sym"] or "", row["time"]

        return [tuple(map(row.get, self.columns)) for row in sorted(self.rows, key=place)]

    def add(self, rows):
        self.columns += [name for name in rows[0] if name not in self.columns]
        self.rows += rows

    def remove(self, condition):
        before = len(self.rows)
        self.rows = [row for row in self.rows if not condition(row)]
        return before - len(self.rows)


def frame(rows):
    return pl.DataFrame(rows, {name: TYPES.get(name, pl.Int64) for name in rows[0]})


def compare(db, tables):
    assert sorted(db.tables) == sorted(tables)
    for name, model in tables.items():
        for result in (db[name].read(), db.sql(f"FROM {name} ORDER BY time::DATE, sym, time")):
            assert (result.columns, result.rows()) == (model.columns, model.in_order())
        assert len(db[name]) == len(model.rows)
        assert db[name].partitions == sorted({row["time"].date() for row in model.rows})


class Run:
    """Each operation acts on both the data set and the model."""

    def __init__(self, path, seed):
        self.db, self.random = splaydb.connect(path), random.Random(seed)
        self.tables, self.versions, self.forgotten = {}, {}, set()
        self.ids, self.depth = itertools.count(), 0

    def step(self):
        operations = [self.create]
        if self.tables:
            operations += [self.append] * 4 + [self.transaction] * 3 * (self.depth < 2)
            operations += [self.rerun, self.replace, self.replace_partitions, self.overwrite]
            operations += [self.upsert, self.delete, self.delete_partitions, self.fail]
            operations += [self.sql_insert, self.sql_delete, self.sql_update, self.sql_move]
            operations += [self.alter, self.alter, self.rename_or_drop]
            if not self.depth:
                operations += [self.reopen, self.look_back, self.restore, self.vacuum, self.tidy]
        operation = self.random.choice(operations)
        name = self.random.choice(sorted(self.tables) or NAMES)
        print("  " * self.depth, operation.__name__, name)  # shown if the test fails
        version, before = self.db.version, copy.deepcopy(self.tables)
        operation(name, self.tables.get(name))
        compare(self.db, self.tables)
        if not self.depth:
            assert self.db.version - version in ((0, 1) if self.tables == before else (1,))
            self.versions[self.db.version] = copy.deepcopy(self.tables)

    def new_rows(self, moments=MOMENTS):
        choice = self.random.choice
        extras = self.random.sample(EXTRAS, choice([0, 0, 0, 1]))
        return [
            {"time": choice(moments), "sym": choice(KEYS), "id": next(self.ids)}
            | {name: choice([None, *range(9)]) for name in ("v", *extras)}
            for _ in range(choice([1, 2, 5, 30]))
        ]

    def create(self, name, _):
        name, rows = self.random.choice(NAMES), self.new_rows()
        self.db.write(name, frame(rows), **LAYOUT)
        self.tables.setdefault(name, Model()).add(rows)

    def append(self, name, model):
        rows, batch_id = self.new_rows(), f"batch {next(self.ids)}"
        assert self.db.write(name, frame(rows), batch_id=batch_id) == len(rows)
        model.add(rows)
        model.batch_ids.append(batch_id)

    def rerun(self, name, model):
        for batch_id in model.batch_ids[-2:]:
            assert self.db.write(name, frame(self.new_rows()), batch_id=batch_id) == 0

    def replace(self, name, model):
        start, end = sorted(self.random.sample(MOMENTS, 2))
        rows = self.new_rows([moment for moment in MOMENTS if start <= moment < end])
        self.db.write(name, frame(rows), mode="replace", start=start, end=end)
        model.remove(lambda row: start <= row["time"] < end)
        model.add(rows)

    def replace_partitions(self, name, model):
        rows = self.new_rows(self.random.sample(MOMENTS, 2))
        self.db.write(name, frame(rows), mode="replace_partitions")
        model.remove(lambda row: row["time"].date() in {new["time"].date() for new in rows})
        model.add(rows)

    def overwrite(self, name, _):
        rows = self.new_rows()
        self.db.write(name, frame(rows), mode="overwrite")
        self.tables[name] = Model(list(rows[0]), rows)

    def upsert(self, name, model):
        match = self.random.choice([["id"], ["time", "sym", "id"]])
        matched, rows = self.random.sample(model.rows, min(3, len(model.rows))), self.new_rows()
        for old, new in zip(matched, rows, strict=False):
            new.update(time=old["time"], sym=old["sym"], id=old["id"])
        assert self.db.write(name, frame(rows), mode="upsert", match=match) == len(rows)
        model.add(rows)
        for old, new in zip(matched, rows, strict=False):
            old.update(new)
            model.remove(lambda row, new=new: row is new)

    def delete(self, name, model):
        start, end = sorted(self.random.sample(MOMENTS, 2))
        keys = self.random.choice([None, self.random.sample(KEYS, 2)])
        assert self.db[name].delete(start=start, end=end, keys=keys) == model.remove(
            lambda row: start <= row["time"] < end and (keys is None or row["sym"] in keys)
        )

    def delete_partitions(self, name, model):
        if model.rows:
            day = self.random.choice(model.rows)["time"].date()
            removed = model.remove(lambda row: row["time"].date() == day)
            assert self.db[name].delete_partitions([day]) == removed

    def sql_insert(self, name, model):
        rows = [{column: row[column] for column in TYPES} for row in self.new_rows()]
        query = f"INSERT INTO {name} BY NAME FROM fresh"
        assert self.db.sql(query, tables={"fresh": frame(rows)}).item() == len(rows)
        model.add(rows)

    def sql_delete(self, name, model):
        v = self.random.randrange(9)
        removed = model.remove(lambda row: row["v"] == v)
        assert self.db.sql(f"DELETE FROM {name} WHERE v = ?", [v]).item() == removed

    def sql_update(self, name, model):
        rest = self.random.randrange(3)
        chosen = [row for row in model.rows if row["id"] % 3 == rest]
        query = f"UPDATE {name} SET v = (id + v) % 9 WHERE id % 3 = {rest}"
        assert self.db.sql(query).item() == len(chosen)
        for row in chosen:
            row["v"] = None if row["v"] is None else (row["id"] + row["v"]) % 9

    def sql_move(self, name, model):
        """To a time that no other row has, since the order of such a tie is left open."""
        shift = 1 + max((row["time"].microsecond for row in model.rows), default=0)
        self.db.sql(
            f"UPDATE {name} SET sym = 'moved', time = time + INTERVAL 13 HOUR"
            f" + INTERVAL {shift} MICROSECOND WHERE sym = 'a' AND id % 2 = 0"
        )
        for row in model.rows:
            if row["sym"] == "a" and row["id"] % 2 == 0:
                row["sym"] = "moved"
                row["time"] += dt.timedelta(hours=13, microseconds=shift)

    def alter(self, name, model):
        column, other = self.random.sample(EXTRAS, 2)
        if column not in model.columns:
            self.db[name].add_column(column, pl.Int64)
            model.columns.append(column)
        elif other in model.columns or self.random.random() < 0.5:
            self.db[name].drop_column(column)
            model.columns.remove(column)
            for row in model.rows:
                row.pop(column, None)
        else:
            self.db[name].rename_column(column, other)
            model.columns[model.columns.index(column)] = other
            for row in model.rows:
                row[other] = row.pop(column, None)

    def rename_or_drop(self, name, model):
        if (other := self.random.choice(NAMES)) in self.tables:
            self.db.drop(name)
        else:
            self.db.rename(name, other)
            self.tables[other] = model
        del self.tables[name]

    def fail(self, name, _):
        db, rows, version = self.db, frame(self.new_rows()), self.db.version
        calls = [
            lambda: db.write(name, rows.with_columns(sym=pl.lit("new"), v=pl.lit("text"))),
            lambda: db.write(name, rows, mode="replace", start="2023-12-31", end=DAYS[0]),
            lambda: db.write(name, pl.concat([rows, rows]), mode="upsert", match=["id"]),
            lambda: db.write(name, rows.drop("time"), mode="overwrite"),
            lambda: db.sql(f"INSERT INTO {name} (time, sym) VALUES (NULL, 'new')"),
            lambda: db.sql(f"CREATE OR REPLACE TABLE {name} AS SELECT error('no') AS v"),
        ]
        with pytest.raises(splaydb.Error):
            self.random.choice(calls)()
        assert db.version == version

    def transaction(self, *_):
        before, commits = copy.deepcopy(self.tables), self.random.random() < 0.6
        self.depth += 1
        if self.depth == 1 and self.random.random() < 0.3:
            self.db.sql("BEGIN")
            self.steps(self.random.randint(1, 4))
            self.db.sql("COMMIT" if commits else "ROLLBACK")
        else:
            with suppress(Abandoned), self.db.transaction():
                self.steps(self.random.randint(1, 4))
                if not commits:
                    raise Abandoned
        self.depth -= 1
        if not commits:
            self.tables = before

    def steps(self, count):
        for _ in range(count):
            self.step()

    def reopen(self, *_):
        self.db.close()
        self.db = splaydb.connect(self.db.path)

    def kept_version(self):
        return self.random.choice(sorted(self.versions.keys() - self.forgotten))

    def look_back(self, *_):
        version = self.kept_version()
        compare(self.db.at(version), self.versions[version])
        for name, model in self.versions[version].items():
            query = f"FROM {name} AT (VERSION => {version}) ORDER BY id"
            assert self.db.sql(query).rows() == sorted(model.in_order(), key=lambda row: row[2])
        for version in self.forgotten:
            with pytest.raises(splaydb.NotFoundError):
                self.db.at(version)

    def restore(self, name, _):
        version = self.kept_version()
        old = copy.deepcopy(self.versions[version])
        if name in old and self.random.random() < 0.5:
            self.db.restore(version, table=name)
            self.tables[name] = old[name]
        else:
            self.db.restore(version)
            self.tables = old

    def vacuum(self, *_):
        keep = self.random.choice([1, 3, 8])
        self.db.vacuum(keep=keep)
        self.forgotten |= {each for each in self.versions if each <= self.db.version - keep}

    def tidy(self, name, _):
        if self.random.random() < 0.3:
            self.db[name].compact()
        else:
            self.db[name].compress(before=self.random.choice([None, DAYS[1].date()]))


@pytest.mark.parametrize("seed", range(8))
def test_the_store_behaves_like_the_model(tmp_path, seed):
    run = Run(tmp_path / "market", seed)
    try:
        run.steps(50)
        run.reopen()
        run.look_back()
        compare(run.db, run.tables)
        assert run.db.check() == []
        for name in run.tables:
            run.db.drop(name)
        run.db.vacuum()
        assert [path for path in tmp_path.rglob("*") if path.suffix in (".arrow", ".parquet")] == []
    finally:
        run.db.close()
