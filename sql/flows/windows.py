"""Window functions by key in order of time. What a frame needs is carried from batch to batch."""

from collections.abc import Callable, Set
from functools import partial

import numpy as np

from ...engine.frozen import frozen
from ...engine.ticks.columns import words_of
from ...engine.ticks.frames import Frame, frames_of
from ...engine.ticks.gathering import Slices
from ...engine.ticks.search import Limits, Ranges, row_after_each
from ...engine.ticks.tails import Earlier, Tails
from ...partitions.batches import Batch, merged
from .buckets import Buckets, split
from .calls import Aggregate, Arrays, Call, Columns, Lag, Pick, inputs_of, outputs_of, used
from .flow import Deferring, Step, Worker
from .pieces import is_worth_a_batch
from .series_calls import Carry, RowCall


@frozen
class Window(Step):
    """Calls with one frame. If that starts with the series, a `Pick` has the step to itself."""

    frame: Frame
    buckets: Buckets | None
    time: str
    tick: int
    calls: tuple[Call, ...]

    keeps_state = True

    def __post_init__(self) -> None:
        """A lag keeps its own distance, so that lags of any distance can share a step."""
        first, last, by_time = self.frame
        if (
            first == last < 0
            and not by_time
            and self.calls
            and all(map(_takes_any_row, self.calls))
        ):
            lags = tuple(Lag(**vars(call), back=-last) for call in self.calls)
            vars(self).update(frame=Frame(-1, -1), calls=lags)

    def reach(self, calls: list[Call]) -> int:
        """How far back those look, in a frame that has a start."""
        own = -(self.frame.first or 0)
        return max(0, *(call.back if isinstance(call, Lag) else own for call in calls))

    @property
    def adds(self) -> Set[str]:
        return outputs_of(self.calls)

    @property
    def looks_ahead(self) -> bool:
        return self.frame.last > 0

    @property
    def is_trailing(self) -> bool:
        """Whether its frames are some rows up to the current one."""
        is_plain = not (self.frame.by_time or self.looks_ahead or self.buckets)
        return is_plain and (self.frame.first or 0) < 0

    @property
    def defers(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.is_trailing

    def inputs(self, calls: list[Call]) -> set[str]:
        reads_time = self.frame.by_time or self.looks_ahead or self.buckets
        return inputs_of(calls) | ({self.time} if reads_time else set())

    def needs(self, wanted: Set[str]) -> Set[str]:
        return (wanted - self.adds) | self.inputs(used(self.calls, wanted))

    def worker(self, wanted: Set[str]) -> Worker:
        calls = used(self.calls, wanted)
        if self.frame.first is None and not isinstance(calls[0], Pick):
            return _Running(self, calls)
        return (_Trailing if self.is_trailing else _Sliding)(self, calls)

    def results(
        self, calls: list[Call], rows: Columns, offsets: np.ndarray, asked: Ranges
    ) -> Arrays:
        """For the `asked` rows of each group."""
        frames, columns = None, {}
        for call in calls:
            if isinstance(call, RowCall):
                each = call.each_row(rows, offsets, call.new_states(0))[call.output]
                columns[call.output] = Slices(asked).of([each])
            else:
                frames = frames or frames_of(
                    self.frame, Ranges.between(offsets), asked, self.times(rows), self.tick
                )
                columns |= call.over_frames(rows, frames)
        return columns

    def of_whole(self, calls: list[Call], batch: Batch) -> Batch:
        """For a batch that holds all the rows of its keys."""
        return batch.beside(self.results(calls, batch, batch.offsets, batch.runs))

    def times(self, batch: Columns) -> np.ndarray | None:
        return words_of(batch[self.time]) if self.frame.by_time else None


def _takes_any_row(call: Call) -> bool:
    return type(call) is Pick and not (call.among or call.present)


def _key_count(batch: Batch) -> int:
    return len(batch.key.keys) if batch.key else 1


class _Running:
    """Frames from the start of the series, of which each key keeps a state."""

    def __init__(self, window: Window, calls: list[Aggregate | Carry | RowCall]) -> None:
        self._window, self._calls = window, calls
        self._states: list[np.ndarray] = []
        self._labels = np.zeros(0, np.int64)

    def __call__(self, batch: Batch, _: bool) -> Batch:
        window, codes = self._window, batch.codes
        if not self._states:
            self._states = [call.new_states(_key_count(batch)) for call in self._calls]
            self._labels = np.zeros(_key_count(batch), np.int64)
        offsets, kept_states = batch.offsets, zip(self._calls, self._states, strict=True)
        # The groups that carry on from a key's state, those keys, and each key's last group.
        going_on, carried, lasts = slice(None), codes, slice(None)
        if window.buckets:
            offsets, labels, of_keys = split(window.buckets, batch)
            firsts, lasts = of_keys[:-1], of_keys[1:] - 1
            goes_on = labels[firsts] == self._labels[codes]
            going_on, carried, self._labels[codes] = firsts[goes_on], codes[goes_on], labels[lasts]
        columns, times = {}, window.times(batch)
        for call, kept in kept_states:
            states = call.new_states(len(offsets) - 1)
            states[going_on] = kept[carried]
            if isinstance(call, RowCall):
                columns |= call.each_row(batch, offsets, states)
            else:
                columns |= call.running(batch, offsets, times, states)
            kept[codes] = states[lasts]
        return batch.beside(columns)


class _Trailing(Deferring):
    """Frames of some rows up to the current one. Numbers and times need only each key's tail."""

    def __init__(self, window: Window, calls: list[Call]) -> None:
        self._window, self._calls, self._inputs = window, calls, window.inputs(calls)
        self._tails: Tails | None = None
        self._general: _Sliding | None = None
        self._reach, self._lags = window.reach(calls), [c for c in calls if isinstance(c, Lag)]
        self._is_lag = len(self._lags) == len(calls)

    def start(self, batch: Batch, is_last: bool) -> Callable[[], Batch | None]:
        if self._general:
            return self._general.start(batch, is_last)
        window, arrays = self._window, {name: batch[name] for name in self._inputs}
        if not self._tails:
            if is_last and not self._is_lag:
                return lambda: window.of_whole(self._calls, batch)
            size = _key_count(batch), self._reach
            if not Tails.suit(*size, arrays):
                self._general = _Sliding(window, self._calls)
                return self._general.start(batch, is_last)
            self._tails = Tails(*size)
        earlier = self._tails.exchange(arrays, batch.codes, batch.offsets, self._is_lag)
        return partial(self._lagged if self._is_lag else self._framed, batch, arrays, earlier)

    def _lagged(self, batch: Batch, arrays: Arrays, earlier: Earlier) -> Batch:
        """Of a single run, every lag is a slice of one copy."""
        rows, columns = batch.rows, {}
        is_sliced = len(batch.codes) == 1 and len(self._lags) > 1
        whole = is_sliced and earlier.lagged(arrays, np.array([0, self._reach + rows]))
        for lag in self._lags:
            skipped, own = self._reach - lag.back, {x: arrays[x] for x in lag.inputs}
            moved, found = whole or earlier.lagged(own, batch.offsets, skipped)
            made = {new: moved[old] for new, old in lag.copies.items()} | {lag.output: found}
            columns |= {name: x.slice(skipped, rows) for name, x in made.items()} if whole else made
        return batch.beside(columns)

    def _framed(self, batch: Batch, arrays: Arrays, earlier: Earlier) -> Batch:
        """Only a run's head has frames that reach back, so the rest can slide where it lies."""
        frame, runs = self._window.frame, batch.runs
        heads = np.minimum(runs.lengths, self._reach)
        sliding = [c for c in self._calls if isinstance(c, Aggregate) and c.inputs and not c.counts]
        spared = batch.rows - 2 * int(heads.sum())
        of_rows = [call for call in self._calls if isinstance(call, RowCall)]
        is_apart = len(sliding) + len(of_rows) == len(self._calls) and is_worth_a_batch(spared, 1)
        rows, own = earlier.extended(arrays, batch.offsets, heads if is_apart else runs.lengths)
        offsets = np.append(0, own.stops)
        if not is_apart:
            return batch.beside(self._window.results(self._calls, rows, offsets, own))
        for call in of_rows:
            batch = batch.beside(call.with_heads(arrays, batch.offsets, rows, own))
        if not sliding:
            return batch
        rest = Ranges(runs.starts + heads, runs.stops)
        parts = [
            (rows, frames_of(frame, Ranges.between(offsets), own), runs.starts),
            (arrays, frames_of(frame, runs, rest), rest.starts),
        ]
        return batch.beside({n: a for call in sliding for n, a in call.over_parts(parts).items()})


class _Sliding(Deferring):
    """Each key keeps the rows that later frames can reach, and those whose frames are not whole."""

    def __init__(self, window: Window, calls: list[Call]) -> None:
        self._window, self._calls, self._inputs = window, calls, window.inputs(calls)
        self._kept: list[Batch] = []
        # By code, how many of the kept rows have had their results.
        self._done = np.zeros(0, np.int64)

    def start(self, batch: Batch, is_last: bool) -> Callable[[], Batch]:
        window = self._window
        if is_last and not (self._kept or window.buckets):
            return lambda: window.of_whole(self._calls, batch)
        if not self._kept:
            self._done = np.zeros(_key_count(batch), np.int64)
        rows = merged([*self._kept, batch if window.looks_ahead else batch.only(self._inputs)])
        starts = rows.runs.starts + self._done[rows.codes]
        stops = self._whole_until(rows) if window.looks_ahead and not is_last else rows.runs.stops
        ready = Ranges(starts, np.maximum(starts, stops))
        offsets, _, of_keys = split(window.buckets, rows)
        asked = ready.of(np.repeat(np.arange(len(starts)), np.diff(of_keys)))
        asked = Ranges(*(np.minimum(np.maximum(e, offsets[:-1]), offsets[1:]) for e in asked))
        if not is_last:
            kept = self._still_needed(rows, ready.stops, offsets[of_keys[1:] - 1])
            self._done[rows.codes] = np.minimum(ready.stops, kept.stops) - kept.starts
            self._kept = [rows.part(kept)]
        return lambda: (rows.part(ready) if window.looks_ahead else batch).beside(
            window.results(self._calls, rows, offsets, asked)
        )

    def _first_from(self, rows: Batch, anchors: np.ndarray, shift: int) -> np.ndarray:
        """In each run, the first row that is no earlier than its anchor row's time plus `shift`."""
        times, tick = words_of(rows[self._window.time]), self._window.tick
        return row_after_each(times, rows.runs, Limits.of(times, tick, shift - 1, tick).at(anchors))

    def _whole_until(self, rows: Batch) -> np.ndarray:
        """Where the rows start whose frames a later batch may add to. Equal times stay together."""
        frame, runs = self._window.frame, rows.runs
        if frame.by_time:
            return self._first_from(rows, runs.stops - 1, -frame.last)
        return self._first_from(rows, runs.stops - np.minimum(runs.lengths, frame.last), 0)

    def _still_needed(self, rows: Batch, pending: np.ndarray, last_groups: np.ndarray) -> Ranges:
        frame, stops, call = self._window.frame, rows.runs.stops, self._calls[0]
        if frame.first is None:
            assert isinstance(call, Pick)
            picked = call.rows_in(rows, Ranges(last_groups, stops))
            return Ranges(
                np.where(picked < 0, stops, picked), np.where(picked < 0, stops, picked + 1)
            )
        reach = self._window.reach(self._calls)
        if frame.by_time:
            starts = self._first_from(rows, np.minimum(pending, stops - 1), -reach)
        else:
            starts = np.maximum(pending - reach, rows.runs.starts)
        return Ranges(starts, stops)
