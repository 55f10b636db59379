"""Our functions of a series in order, as the calls of a step."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import Times
from ...engine.frozen import frozen
from ...engine.rows import RowFunction, Rows, new_states
from ...engine.series_functions import SeriesFunction
from ...engine.ticks import columns as arrow
from ...engine.ticks.carrying import CARRIED_WORDS
from ...engine.ticks.gathering import row_numbers
from ...engine.ticks.search import Ranges
from .calls import Arrays, Call, Columns, ValueCall
from .chains import can_link, chain_of
from .flow import Types


@frozen
class SeriesCall(ValueCall):
    """Its inputs are the series, and then the times if the function needs them."""

    function: SeriesFunction[Any]
    options: dict[str, Any]

    @property
    def _series(self) -> tuple[str, ...]:
        return self.inputs[:-1] if self.function.needs_times else self.inputs

    def reads_in_place(self, types: Types) -> bool:
        times = self.inputs[len(self._series) :]
        return self.function.takes_chains and can_link(types, self._series, times)

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        time = self.function.needs_times and self.inputs[-1]
        if self.function.takes_chains:
            columns = [chain_of(rows, name, offsets) for name in self._series]
            times = chain_of(rows, time, offsets, is_time=True) if time else None
        else:
            columns = [arrow.words_of(rows[name], True).view(np.float64) for name in self._series]
            times = arrow.words_of(rows[time]) if time else None
        output = self.function.of_groups(columns, offsets, self.options, times)
        result = self.function.result
        return {
            name: result.array(output) if part is None else result.field(output, part)
            for name, part in self.fields.items()
        }


@frozen
class RowCall(Call):
    """Its inputs are the series, and then the times if the options need them."""

    function: RowFunction[...]
    options: dict[str, Any]
    tick: int

    def new_states(self, count: int) -> np.ndarray:
        return new_states(count)

    def each_row(self, rows: Columns, offsets: np.ndarray, states: np.ndarray) -> Arrays:
        return {self.output: arrow.doubles_of(self._values(rows, offsets, states))}

    def with_heads(self, rows: Columns, offsets: np.ndarray, heads: Columns, own: Ranges) -> Arrays:
        """`heads` has the first rows of each run again, at `own`, after those that came before."""
        values = self._values(rows, offsets, new_states(0))
        firsts = self._values(heads, np.append(0, own.stops), new_states(0))
        values[row_numbers(offsets[:-1], own.lengths)] = firsts[
            row_numbers(own.starts, own.lengths)
        ]
        return {self.output: arrow.doubles_of(values)}

    def _values(self, rows: Columns, offsets: np.ndarray, states: np.ndarray) -> np.ndarray:
        series, *time = (rows[name] for name in self.inputs)
        times = Times(arrow.words_of(time[0]), self.tick) if time else None
        is_exact = self.function.takes_integers and pa.types.is_int64(series.type)
        values = arrow.words_of(series, True).view(np.float64)
        given = Rows(values, offsets, states, times, arrow.words_of(series) if is_exact else None)
        return self.function.compute(given, **self.options)


@frozen
class Carry(Call):
    """One of the functions in `carrying`, of all rows so far."""

    compute: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    def new_states(self, count: int) -> np.ndarray:
        return np.zeros((count, CARRIED_WORDS))

    def running(self, rows: Columns, offsets: np.ndarray, _: Any, states: np.ndarray) -> Arrays:
        values = arrow.words_of(rows[self.inputs[0]], True).view(np.float64)
        return {self.output: arrow.doubles_of(self.compute(values, offsets, states))}
