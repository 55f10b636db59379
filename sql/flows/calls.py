"""The functions that a step works out over frames or groups of rows."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import field, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import pyarrow as pa

from ...engine.arrays import read_only
from ...engine.frozen import frozen
from ...engine.ticks import columns as arrow
from ...engine.ticks.aggregates import Statistic
from ...engine.ticks.bits import count_between
from ...engine.ticks.frames import Frames, RowFrames, count_of, listed, stops_so_far
from ...engine.ticks.gathering import Chosen
from ...engine.ticks.picks import end_rows, extreme_rows
from ...engine.ticks.quantiles import group_quantiles, sliding_quantiles
from ...engine.ticks.scattered import Scattered
from ...engine.ticks.search import Ranges
from ...engine.ticks.shifting import shifted_rows
from ...engine.ticks.words import NULL, empty
from .flow import Types

Arrays = dict[str, pa.Array]
_MEAN_OF_INTEGERS = Statistic.named("avg", of_doubles=False)


class Columns(Protocol):
    def __getitem__(self, name: str, /) -> pa.Array: ...


@frozen
class Call:
    output: str
    inputs: tuple[str, ...]

    @property
    def outputs(self) -> Set[str]:
        return {self.output}

    @property
    def skims(self) -> bool:
        """Whether it needs no more of a group than where that starts and ends."""
        return not self.inputs

    def reads_in_place(self, types: Types) -> bool:
        """Whether `summarise` leaves an `UnreadBatch`'s rows where they lie."""
        return False

    def narrowed(self, wanted: Set[str]) -> Self:
        return self

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        raise NotImplementedError

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        """What is kept of each group."""
        raise NotImplementedError

    def summarise_scattered(self, rows: Columns, groups: Scattered) -> Arrays:
        chosen, offsets = groups.together
        return self.summarise({name: chosen.of([rows[name]]) for name in self.inputs}, offsets)

    @property
    def merger(self) -> "Call | None":
        """What joins the summaries of a group's parts. None if it needs the group whole."""
        return None

    def finish(self, summaries: Columns) -> Arrays:
        return {name: summaries[name] for name in self.outputs}


@frozen
class Aggregate(Call):
    """With no inputs, it counts rows."""

    statistic: Statistic
    result: pa.DataType
    # For a count: whether of the values that are not NULL, or of those that are true.
    counts: Literal["values", "truths"] | None = None
    takes_states: bool = False

    def _words(self, rows: Columns) -> list[np.ndarray]:
        if self.counts:
            counted = arrow.truths if self.counts == "truths" else arrow.present
            return [arrow.marks(counted(rows[name])) for name in self.inputs]
        return [arrow.values_of(rows[name], self.statistic.goal[1]) for name in self.inputs]

    def _arrays(self, words: np.ndarray) -> Arrays:
        return {self.output: arrow.array_of(words, self.result)}

    def _counts_all(self, rows: Columns) -> bool:
        return not self.inputs or (self.counts == "values" and not rows[self.inputs[0]].null_count)

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        if self._counts_all(rows):
            frames = listed(frames)
            counts = np.subtract(frames.stops, frames.starts, empty(len(frames.stops)))
            return {self.output: arrow.array_of(counts.clip(0, out=counts), self.result)}
        return self.over_parts([(rows, frames, None)])

    def over_parts(self, parts: Sequence[tuple[Columns, Frames, np.ndarray | None]]) -> Arrays:
        """Each has rows of its own, their frames, and the place of each group's first result."""
        if self.statistic == _MEAN_OF_INTEGERS and parts[0][0][self.inputs[0]].type.bit_width <= 32:
            # Doubles hold their sums as well, and slide in half the time.
            return replace(self, statistic=Statistic.named("avg")).over_parts(parts)
        out, has_nulls = empty(sum(count_of(frames) for _, frames, _ in parts)), False
        for rows, frames, places in parts:
            has_nulls |= self.statistic.slide(self._words(rows), frames, out, places)
        valid = None if has_nulls else np.True_
        return {self.output: arrow.array_of(self.statistic.checked(out), self.result, valid)}

    def new_states(self, count: int) -> np.ndarray:
        return self.statistic.new_states(count)

    def running(
        self, rows: Columns, offsets: np.ndarray, times: np.ndarray | None, states: np.ndarray
    ) -> Arrays:
        """Of each group's state and its rows so far, which `times` extends to their ties."""
        if self._counts_all(rows):
            lengths, stops = np.diff(offsets), stops_so_far(offsets, times)
            states[:, 0] += lengths
            return self._arrays(stops + np.repeat(states[:, 0] - offsets[1:], lengths))
        return self._arrays(self.statistic.running(self._words(rows), offsets, times, states))

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        if self.takes_states:
            return self.summarise_scattered(rows, Scattered.between(offsets))
        if self.counts and not self._counts_all(rows):
            array, states = rows[self.inputs[0]], self.new_states(len(offsets) - 1)
            is_of_truths = self.counts == "truths"
            bits = arrow.packed_truths(array) if is_of_truths else arrow.packed_bits(array, 0)
            states[:, 0] = count_between(bits, offsets)
        else:
            states = self.statistic.states(
                [] if self._counts_all(rows) else self._words(rows), offsets
            )
        return {self.output: arrow.states_array(states)}

    def summarise_scattered(self, rows: Columns, groups: Scattered) -> Arrays:
        if self.takes_states:
            states = self.statistic.merged(arrow.states_of(rows[self.output]), groups)
        else:
            words = [] if self._counts_all(rows) else self._words(rows)
            states = self.statistic.scattered(words, groups)
        return {self.output: arrow.states_array(states)}

    @property
    def merger(self) -> Call:
        return replace(self, inputs=(self.output,), takes_states=True)

    def finish(self, summaries: Columns) -> Arrays:
        return self._arrays(self.statistic.results(arrow.states_of(summaries[self.output])))


@frozen
class Pick(Call):
    """Copies of columns from one row. `output` says whether there was such a row."""

    # The name of each copy, and of its column.
    copies: Mapping[str, str]
    last: bool
    # Only rows count for which the first of these columns is true, and the second is not NULL.
    among: str | None = None
    present: str | None = None
    # It takes the row where this column is lowest, or `highest`. `last` then settles ties.
    by: str | None = None
    highest: bool = False

    @property
    def outputs(self) -> Set[str]:
        return {self.output, *self.copies}

    def narrowed(self, wanted: Set[str]) -> Self:
        copies = {new: old for new, old in self.copies.items() if new in wanted}
        copies |= {self._by_copy: self.by} if self.by else {}
        inputs = *copies.values(), *filter(None, [self.among, self.present])
        return replace(self, copies=copies, inputs=inputs)

    @property
    def skims(self) -> bool:
        return not (self.by or self.among)

    @property
    def _by_copy(self) -> str:
        return f"{self.output} by"

    def _counting(self, rows: Columns) -> np.ndarray | None:
        counts = arrow.truths(rows[self.among]) if self.among else None
        if self.present and rows[self.present].null_count:
            return arrow.present(rows[self.present]) & (True if counts is None else counts)
        return counts

    def rows_in(self, rows: Columns, frames: Ranges) -> np.ndarray:
        return end_rows(frames, self.last, self._counting(rows))

    def _copied(self, rows: Columns, chosen: Chosen) -> Arrays:
        copies = {new: chosen.of([rows[old]]) for new, old in self.copies.items()}
        return copies | {self.output: arrow.flags_of(chosen.found)}

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        if isinstance(frames, RowFrames) and frames.offsets[1] - frames.offsets[0] == 1:
            arrays = {new: rows[old] for new, old in self.copies.items()}
            if self._counting(rows) is None and (shifted := shifted_rows(arrays, frames)):
                return shifted[0] | {self.output: shifted[1]}
        return self._copied(rows, Chosen(self.rows_in(rows, listed(frames))))

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        if self.by is None:
            return self.over_frames(rows, Ranges.between(offsets))
        words, is_float = arrow.values_of(rows[self.by]), pa.types.is_floating(rows[self.by].type)
        if (counts := self._counting(rows)) is not None:
            words = read_only(np.where(counts, words, NULL))
        return self._copied(
            rows, Chosen(extreme_rows(words, offsets, is_float, self.highest, self.last))
        )

    @property
    def merger(self) -> Call:
        copies, by = {name: name for name in self.copies}, self.by and self._by_copy
        return replace(
            self, inputs=tuple(self.outputs), copies=copies, among=self.output, present=None, by=by
        )


@frozen
class Lag(Pick):
    """Its row lies so many back, whatever the frame that it is given."""

    back: int = field(kw_only=True)

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        assert isinstance(frames, RowFrames)
        return super().over_frames(rows, frames._replace(offsets=(-self.back, 1 - self.back)))


@frozen
class Quantile(Call):
    share: float

    def over_frames(self, rows: Columns, frames: Frames) -> Arrays:
        words = sliding_quantiles(
            arrow.words_of(rows[self.inputs[0]], True), listed(frames), self.share
        )
        return {self.output: arrow.array_of(words, pa.float64())}

    def summarise(self, rows: Columns, offsets: np.ndarray) -> Arrays:
        words = group_quantiles(arrow.words_of(rows[self.inputs[0]], True), offsets, self.share)
        return {self.output: arrow.array_of(words, pa.float64())}


@frozen
class ValueCall(Call):
    """A function of ours, whose value may be a struct."""

    # For each output, the field of the result that it holds, or None for all of it.
    fields: Mapping[str, str | None] = field(kw_only=True)

    @property
    def outputs(self) -> Set[str]:
        return self.fields.keys()

    def narrowed(self, wanted: Set[str]) -> Self:
        return replace(self, fields={n: f for n, f in self.fields.items() if n in wanted})

    def parts_of(self, whole: Any) -> Arrays:
        return {name: whole if f is None else whole.field(f) for name, f in self.fields.items()}


def used(calls: tuple[Call, ...], wanted: Set[str]) -> list[Any]:
    return [call.narrowed(wanted) for call in calls if call.outputs & wanted]


def inputs_of(calls: list[Call]) -> set[str]:
    return {name for call in calls for name in call.inputs}


def outputs_of(calls: Sequence[Call]) -> set[str]:
    return {name for call in calls for name in call.outputs}
