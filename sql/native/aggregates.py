"""Binding and finishing the aggregates: what they share, and those of series and sums."""

import ctypes as C
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import Times, offsets_of, read_only
from ...engine.budget import size_text
from ...engine.errors import DataError, Error, OptionError, QueryError
from ...engine.parallel import over_groups
from ...engine.reductions import Reduction
from ...engine.registry import Function
from ...engine.rows import RowFunction, Rows, new_states
from ...engine.series_functions import SeriesFunction
from ...engine.ticks.columns import array_of, doubles_of
from ...engine.ticks.words import NULL
from . import aggregate_loops as loops
from . import allocations, buffers, writing
from .callbacks import Held, current, held, python_callback, reporting
from .capi import call, get
from .logical import HIDDEN, INTEGERS, Arguments, Id, SqlType, constant
from .reading import DESCENDING, number_format, sort_storage, tick_of
from .row_results import results_of

# Arguments that the planner adds. A sort key's name goes on with its position and its flags.
SORT_KEY = f"{HIDDEN}order"
# The time of each value, for a function that weighs by it. Its name goes on with the flags.
TIME = f"{HIDDEN}time"
SAME_KEY = f"{HIDDEN}key"
PRESORTED = f"{HIDDEN}presorted"
TARGET_NAME = f"{HIDDEN}target"
# It marks a gathering aggregate that has a window, and so makes and drops states all the time.
IN_WINDOW = f"{HIDDEN}window"
# The flow that a fit reads by itself, and the key of its group.
OWN_ROWS, OWN_KEY = f"{HIDDEN}rows", f"{HIDDEN}group"

_WHY_UNORDERED = {
    loops.MANY_KEYS: ", and a group holds more than one key",
    loops.MANY_VALUES: (
        ", and a join or unnest gives one stored row several values, which need a second sort key"
    ),
}

_MOST_BYTES_LEFT = 4 * 2**20

Input = tuple[int, int, int, int, int]


class UnsortableKey(QueryError):
    """A series is ordered by text or another wide type, which DuckDB has to sort."""


def _call_of(function: Function, clause: str = "") -> str:
    # A target is optional only for the few models that have none.
    usual = [name for name in function.arguments if name in (*function.required, "target")]
    return f"{function.name}({', '.join(usual) or '…'}{clause})"


def needs_order(function: Function, why: str = "") -> QueryError:
    call = _call_of(function, " ORDER BY time")
    return QueryError(f"{function.name} depends on the order of rows{why}: write {call}")


def needs_window(function: Function) -> QueryError:
    window = "OVER (PARTITION BY key ORDER BY time)"
    return QueryError(
        f"{function.name} gives a value for each row: write {_call_of(function)} {window}"
    )


class Call(Held):
    """A function with its arguments' types and its options settled."""

    result_type: pa.DataType
    # The size from which a buffer is shelved, or 0 if its records must stay together.
    block_words = 0

    def __init__(self, function: Function, arguments: Arguments, context: int) -> None:
        self.name, self._declaration = function.name, function
        self.given, self.options = arguments.given_to(function), arguments.options_of(function)
        self.elements: Input | None = None
        self.accumulate, self.state_words = 0, buffers.GATHER_WORDS
        self.merge = 0, 0
        inputs = self.inputs(function, arguments)
        state = self.state_words, self.accumulate, *self.merge
        # Half, because finishing copies what was gathered. All the statement's calls share it.
        self.budget = bytes_in(setting(context, "memory_limit")) // 2
        pool = current().kept.setdefault("pool", np.array([self.budget])).ctypes.data
        header = *state, _fail, len(inputs), self.elements is not None
        allowance = pool, 0, 0, 0, self.block_words, 2**62, *allocations.EMPTY_LIST
        words = np.array([*header, *allowance, *np.ravel(inputs), *(self.elements or ())], np.int64)
        super().__init__(words, current())
        self.allowance = words[loops.ALLOWANCE : loops.HEADER_WORDS]
        types = [arguments.type(i).text for i in self.given]
        formats = [
            each for each in inputs if each[loops.READ_AS] not in (loops.LABEL, loops.INTEGER)
        ]
        self.identity = self.name, self.options, formats, types, arguments.named
        self._keeps_values = any(
            each[loops.READ_AS] in (loops.LABEL, loops.INTEGER, loops.KEPT) for each in inputs
        )

    def rewind(self) -> bool:
        """Groups that a LIMIT cut off stay charged to the pool until the call is released."""
        charged = self.budget - self.execution.kept["pool"][0]
        return not self._keeps_values and charged < _MOST_BYTES_LEFT

    def release(self) -> None:
        if (listed := self.allowance[buffers.ALLOCATIONS :])[allocations.FIRST]:
            allocations.dispose_all(listed.ctypes.data)

    def inputs(self, function: Any, arguments: Arguments) -> list[Input]:
        raise NotImplementedError

    def finish(self, states: np.ndarray) -> pa.Array:
        raise NotImplementedError

    def over_budget(self) -> Error:
        rows, width = self.execution.most_rows, int(self.words[loops.INPUTS])
        whole = f", and up to {size_text(8 * rows * width)} for all {rows:,} that the query reads"
        is_known = self.elements is None and 8 * rows * width > self.budget
        return QueryError(
            f"{self.name} needs more than {self.budget / 2**20:,.0f} MiB (half of memory_limit) to "
            f"hold its rows{whole * is_known}: use fewer rows or a narrower frame, or raise "
            "memory_limit"
        )

    def sort_keys(self, arguments: Arguments) -> list[Input]:
        named = [(x.split(), i) for x, i in arguments.named.items() if x.startswith(SORT_KEY)]
        inputs = []
        for (_, _, flags), index in sorted(named, key=lambda key: int(key[0][1])):
            if (storage := sort_storage(kind := arguments.type(index))) is None:
                raise UnsortableKey(f"{self.name} cannot be ordered by {kind.text}")
            inputs.append((index, -1, storage, int(flags), loops.SORT_KEY))
        return inputs

    def numbers(self, function: Function, arguments: Arguments) -> list[Input]:
        return [
            (i, -1, *number_format(arguments.type(i), f"{self.name}: {name}"), loops.NUMBER)
            for i, name in zip(self.given, function.arguments, strict=False)
        ]


class ReductionCall(Call):
    def inputs(self, function: Reduction, arguments: Arguments) -> list[Input]:
        self._function, self.result_type = function, pa.float64()
        self.accumulate, self.state_words = function.accumulate.address, function.sums
        if function.merge:
            self.merge = function.merge.address, loops.OF_REDUCTION
        return self.numbers(function, arguments)

    def finish(self, states: np.ndarray) -> pa.Array:
        return doubles_of(self._function.finish(states.view(np.float64)))


class OrderedCall(Call):
    """It gathers records of the sort keys, then the `extras`, then the values."""

    time_ascends = False

    def ordered_inputs(
        self, function: Function, arguments: Arguments, extras: list[Input]
    ) -> list[Input]:
        values, keys = self.numbers(function, arguments), self.sort_keys(arguments)
        inputs = list(keys)
        if not inputs and PRESORTED not in arguments.named:
            raise needs_order(function)
        self._same_word = len(inputs) if SAME_KEY in arguments.named else -1
        if index := arguments.named.get(SAME_KEY):
            inputs.append((index, -1, sort_storage(arguments.type(index)) or 0, 0, loops.SORT_KEY))
        # Rows that tie on every key fall in order of their values, never of their threads.
        self.sort_words = len(inputs) + len(extras) + len(values) if keys else 0
        self.extras, self._values = len(extras), len(values)
        return [*inputs, *extras, *values]

    def time(self, arguments: Arguments) -> tuple[Input, SqlType]:
        for name, index in arguments.named.items():
            kind = arguments.type(index)
            if name.startswith(TIME) and (tick_of(kind) or kind.id in INTEGERS - {Id.HUGEINT}):
                flags = int(name.split()[1])
                if not (self.time_ascends and flags & DESCENDING):
                    return (index, -1, sort_storage(kind) or 0, flags, loops.SORT_KEY), kind
        raise OptionError(
            f"{self.name}: its ORDER BY must start with a date, time or integer"
            + " that ascends" * self.time_ascends
        )

    def in_order(self, states: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]:
        """The doubles of each argument, the groups' offsets, and the words of each extra."""
        offsets = offsets_of(states[:, buffers.USED] // self.words[loops.INPUTS])
        words = np.empty((self.extras + self._values, offsets[-1]), np.int64)

        def collect(first: int, last: int) -> None:
            order = self.sort_words, self._same_word
            found = loops.collect_series(states, offsets, first, last, *order, words)
            if found != loops.ORDERED:
                raise needs_order(self._declaration, _WHY_UNORDERED[found])

        over_groups(collect, offsets, 10)
        words = read_only(words)
        return list(words[self.extras :].view(np.float64)), offsets, list(words[: self.extras])


class SeriesCall(OrderedCall):
    def inputs(self, function: SeriesFunction[Any], arguments: Arguments) -> list[Input]:
        self._function, self.result_type = function, function.result.type
        extras = [self.time(arguments)[0]] if function.needs_times else []
        return self.ordered_inputs(function, arguments, extras)

    def finish(self, states: np.ndarray) -> pa.Array:
        columns, offsets, extras = self.in_order(states)
        output = self._function.of_groups(
            columns, offsets, self.options, extras[0] if extras else None
        )
        return self._function.result.array(output)


class RowCall(OrderedCall):
    """See `row_results`."""

    def inputs(self, function: RowFunction[...], arguments: Arguments) -> list[Input]:
        self._function, self.result_type, self._tick = function, pa.int64(), None
        if not any(name.startswith((SORT_KEY, PRESORTED)) for name in arguments.named):
            raise needs_window(function)
        self._is_timed = function.needs_times(self.options)
        extras: list[Input] = []
        if self._is_timed:
            time, kind = self.time(arguments)
            extras, self._tick = [time], tick_of(kind)
        elif function.takes_integers and (kind := arguments.type(0)).id == Id.BIGINT:
            extras = [(0, -1, sort_storage(kind) or 0, 0, loops.SORT_KEY)]
        function.check(self.options, self._tick)
        return self.ordered_inputs(function, arguments, extras)

    def finish(self, states: np.ndarray) -> pa.Array:
        (values,), offsets, extras = self.in_order(states)
        rows = Rows(values, offsets, new_states(len(states)))
        if self._is_timed:
            rows = rows._replace(times=Times(extras[0], self._tick))
        elif extras:
            rows = rows._replace(
                integers=read_only(np.where(np.isnan(rows.values), NULL, extras[0]))
            )
        first = results_of(self.execution).add(self._function.compute(rows, **self.options))
        return array_of(first + offsets[:-1], pa.int64())


def setting(context: int, name: str) -> str:
    value = C.c_int64()
    get("config_get_option_value", get("context_get_config", context), name, C.byref(value))
    return str(constant(value.value))


def bytes_in(limit: str) -> int:
    """DuckDB's `memory_limit`, from its text."""
    found = re.fullmatch(r"([\d.]+) ?([KMGTP]?)\w*", limit)
    if found is None:
        return 2**62
    return int(min(2**62, float(found[1]) * 1024 ** " KMGTP".index(found[2] or " ")))


@python_callback
def size(info: int) -> None:
    bound = held(get("aggregate_function_size_get_bind_data", info))
    call("aggregate_function_size_set_state_size", info, 8 * bound.state_words)


@reporting
def finalize(info: int, err: int) -> None:
    def ask(what: str) -> int:
        return get(f"aggregate_function_finalize_get_{what}", info)

    bound = held(ask("bind_data"))
    states = np.empty((ask("state_count"), bound.state_words), np.int64)
    if len(states):
        loops.copy_states(ask("states"), states)
        writing.write(ask("result"), bound.finish(states), ask("result_offset"), err)


@python_callback
def _fail(address: int, reason: int) -> None:
    bound = held(address)
    if reason == loops.RAGGED_LISTS:
        raise DataError(f"{bound.name}: the lists of features must be of one length, and not empty")
    raise bound.over_budget()
