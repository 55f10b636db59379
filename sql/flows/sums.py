"""Our aggregates that keep a few sums: reductions, and fits of least squares."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...engine.frozen import frozen
from ...engine.parallel import stop_flag
from ...engine.reductions import Mergeable, Reduction
from ...engine.ticks.columns import doubles_of, states_array, states_of
from .calls import Arrays, Call, Columns, ValueCall
from .chains import can_link, chain_of
from .flow import Types


@frozen
class Sums(ValueCall):
    state: Reduction | Mergeable
    result: pa.DataType
    takes_states: bool = False

    @property
    def _kept_as(self) -> str:
        return next(iter(self.fields))

    @property
    def merger(self) -> Call:
        return replace(self, inputs=(self._kept_as,), takes_states=True)

    def reads_in_place(self, types: Types) -> bool:
        return can_link(types, self.inputs)

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        summing = self.state.summing
        if self.takes_states:
            states = summing.merged(states_of(rows[self._kept_as]), offsets)
        else:
            states = summing.states([chain_of(rows, x, offsets) for x in self.inputs], stop_flag())
        return {self._kept_as: states_array(states)}

    def finish(self, summaries: Columns) -> Arrays:
        states = states_of(summaries[self._kept_as]).copy()
        if isinstance(self.state, Reduction):
            return self.parts_of(doubles_of(self.state.finish(states.view(np.float64))))
        if not len(states):
            return self.parts_of(pa.nulls(0, self.result))
        kind = self.result
        if None not in self.fields.values():  # which spares making the blobs
            kind = pa.struct([self.result.field(name) for name in self.fields.values()])
        return self.parts_of(self.state.finish(states, kind))
