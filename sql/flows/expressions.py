"""Steps that have DuckDB work out expressions, so that they mean exactly what they do in SQL."""

from collections.abc import Callable, Mapping, Set
from dataclasses import field
from functools import reduce
from operator import and_
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.ticks.columns import packed_truths
from ...engine.ticks.sifting import Bounds
from ...engine.ticks.words import Unfit
from ...partitions.batches import Batch
from ...partitions.keys import Keys
from ...partitions.pieces import Selection
from ...partitions.schema import arrow_type
from ..native import scan
from ..native.logical import HIDDEN
from .arithmetic import Calculator, Shortcut
from .flow import Step, Types, Worker, schema_with

BATCH = f"{HIDDEN}batch"
FROM_BATCH = f"FROM {scan.FUNCTION}('{BATCH}', '')"


class Expression(NamedTuple):
    # Any thread may ask for its text.
    sql: Callable[[], str]
    # The columns that it reads.
    types: Types
    result: pa.DataType | None = None
    # A quicker way, which may decline a batch.
    shortcut: Shortcut | None = None


class BatchTable:
    """One batch as DuckDB scans it. It notes the rows that the query's filters would select."""

    def __init__(self, batch: Batch, types: Types, time: str | None = None) -> None:
        key = batch.key.name if batch.key and batch.key.name in types else None
        # A table needs a column, even for a query of constants.
        self.schema = schema_with(types or {BATCH: pl.Int64()}, key, time).renamed(BATCH)
        self.keys, self.rows = batch.key.keys if batch.key else Keys(), batch.rows
        self.batch, self.selection = (
            batch if types else batch.beside({BATCH: pa.nulls(batch.rows, pa.int64())}),
            Selection(),
        )

    @classmethod
    def of(
        cls, columns: Mapping[str, pa.Array], types: Types, time: str | None = None
    ) -> "BatchTable":
        rows = max(map(len, columns.values()), default=0)
        return cls(Batch.of_one_run(columns, rows), types, time)

    @classmethod
    def empty(cls, types: Types, time: str | None = None) -> "BatchTable":
        return cls.of(
            {name: pa.nulls(0, arrow_type(dtype)) for name, dtype in types.items()}, types, time
        )

    def batches(self, names: Set[str], selection: Selection) -> list[Callable[[], Batch | None]]:
        self.selection = selection
        return [lambda: self.batch]


# Runs a query of the table `BATCH`, on any thread.
Evaluate = Callable[[str, BatchTable], pa.Table]


def evaluated(
    evaluate: Evaluate, expressions: Mapping[str, Expression], batch: Batch
) -> dict[str, pa.Array]:
    done = {}
    types = {name: dtype for each in expressions.values() for name, dtype in each.types.items()}
    query = f"SELECT {', '.join(each.sql() for each in expressions.values())} {FROM_BATCH}"
    table = BatchTable(batch, types)
    for (name, each), column in zip(
        expressions.items(), evaluate(query, table).columns, strict=True
    ):
        if len(column) != batch.rows:  # which kernels would trust with memory
            raise Unfit("an expression gives several rows for one")
        array = column.combine_chunks()
        done[name] = array if array.type == each.result else array.cast(each.result)
    return done


@frozen
class Compute(Step):
    evaluate: Evaluate
    expressions: Mapping[str, Expression]
    # By the columns that were wanted, for the next run of the plan.
    _calculators: dict[tuple[str, ...], Calculator] = field(default_factory=dict, compare=False)

    keeps_places = True

    @property
    def adds(self) -> Set[str]:
        return self.expressions.keys()

    def needs(self, wanted: Set[str]) -> Set[str]:
        return (wanted - self.adds) | {
            c for n in self.adds & wanted for c in self.expressions[n].types
        }

    def worker(self, wanted: Set[str]) -> Worker:
        used = {name: each for name, each in self.expressions.items() if name in wanted}
        if tuple(used) not in self._calculators:
            shortcuts = {name: each.shortcut for name, each in used.items() if each.shortcut}
            self._calculators[tuple(used)] = Calculator(shortcuts)
        calculator = self._calculators[tuple(used)]

        def compute(batch: Batch, _: bool) -> Batch:
            done = calculator(batch)
            if others := {name: each for name, each in used.items() if name not in done}:
                done |= evaluated(self.evaluate, others, batch)
            return batch.beside(done)

        return compute


@frozen
class Keep(Step):
    """The rows for which a column is true."""

    condition: str
    # If the condition says only that some columns lie within bounds, it need not be worked out.
    bounds: tuple[tuple[str, Bounds], ...] = ()

    keeps_places = True

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, *([name for name, _ in self.bounds] or [self.condition])}

    def worker(self, wanted: Set[str]) -> Worker:
        def keep(batch: Batch, _: bool) -> Batch:
            tests = [batch.within(*each) for each in self.bounds]
            bits = reduce(and_, tests) if tests else packed_truths(batch[self.condition])
            return batch.only(wanted).where(bits)

        return keep
