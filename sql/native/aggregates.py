"""Binding and finishing the aggregates: series functions, reductions and fits."""

import ctypes as C
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import Groups, Times, offsets_of, read_only
from ...engine.errors import DataError, OptionError, QueryError
from ...engine.ml.model import Fit
from ...engine.ml.values import value_fields, values_of
from ...engine.parallel import over_groups
from ...engine.registry import Function, Reduction, SeriesFunction
from ...engine.rows import RowFunction, Rows, new_states
from ...engine.ticks.words import NULL
from . import aggregate_loops as loops
from . import results, writing
from .callbacks import Held, current, held, python_callback, reporting
from .capi import call, get
from .features import features_of
from .logical import HIDDEN, INTEGERS, Arguments, Id, constant, sql_type, type_text
from .reading import number_format, sort_storage, tick_of
from .row_results import results_of

# Arguments that the planner adds. A sort key's name goes on with its position and its flags.
SORT_KEY = f"{HIDDEN}order"
# The time of each value, for a function that weighs by it. Its name goes on with the flags.
TIME = f"{HIDDEN}time"
SAME_KEY = f"{HIDDEN}key"
PRESORTED = f"{HIDDEN}presorted"
TARGET_NAME = f"{HIDDEN}target"

_WHY_UNORDERED = {
    loops.MANY_KEYS: ", and a group holds more than one key",
    loops.MANY_VALUES: (
        ", and a join or unnest gives one stored row several values, which need a second sort key"
    ),
}

Input = tuple[int, int, int, int, int]


class UnsortableKey(QueryError):
    """A series is ordered by text or another wide type, which DuckDB has to sort."""


def needs_order(name: str, why: str = "") -> QueryError:
    return QueryError(f"{name} depends on the order of rows{why}: write {name}(x ORDER BY time)")


def needs_window(function: Function) -> QueryError:
    window = "OVER (PARTITION BY key ORDER BY time)"
    return QueryError(
        f"{function.name} gives a value for each row: write {function.name}(x) {window}"
    )


class _Call(Held):
    """A function with its arguments' types and its options settled."""

    result_type: pa.DataType

    def __init__(self, function: Function, arguments: Arguments, context: int) -> None:
        self.name = function.name
        self.options = _options(function, arguments)
        self.elements: Input | None = None
        self.accumulate, self.state_words = 0, loops.GATHER_WORDS
        inputs = self.inputs(function, arguments)
        header = self.state_words, self.accumulate, _fail, 0, len(inputs), self.elements is not None
        words = np.array([*header, *np.ravel(inputs), *(self.elements or ())], np.int64)
        super().__init__(words, current())
        types = [arguments.type(i).text for i in range(arguments.positional)]
        self.identity = self.name, self.options, words.tobytes(), types
        # Half, because finishing copies what was gathered.
        self.budget = words[loops.BUDGET] = _memory_limit(context) // 2

    def inputs(self, function: Any, arguments: Arguments) -> list[Input]:
        raise NotImplementedError

    def finish(self, states: np.ndarray) -> pa.Array:
        raise NotImplementedError

    def number(self, function: Function, arguments: Arguments, index: int) -> Input:
        what = f"{self.name}: {function.arguments[index]}"
        return index, -1, *number_format(arguments.type(index), what), False


class _ReductionCall(_Call):
    def inputs(self, function: Reduction, arguments: Arguments) -> list[Input]:
        self._function, self.result_type = function, pa.float64()
        self.accumulate, self.state_words = function.accumulate.address, function.sums
        return [self.number(function, arguments, i) for i in range(arguments.positional)]

    def finish(self, states: np.ndarray) -> pa.Array:
        return results.numbers(self._function.finish(states.view(np.float64)))


class _OrderedCall(_Call):
    """It gathers records of the sort keys, then the `extras`, then the value."""

    def ordered_inputs(
        self, function: Function, arguments: Arguments, extras: list[Input]
    ) -> list[Input]:
        value, inputs = self.number(function, arguments, 0), []
        keys = [
            (name.split(), i) for name, i in arguments.named.items() if name.startswith(SORT_KEY)
        ]
        for (_, _, flags), index in sorted(keys, key=lambda key: int(key[0][1])):
            storage = sort_storage(arguments.type(index))
            if storage is None:
                raise UnsortableKey(
                    f"{self.name} cannot be ordered by {arguments.type(index).text}"
                )
            inputs.append((index, -1, storage, int(flags), True))
        if not inputs and PRESORTED not in arguments.named:
            raise needs_order(self.name)
        self._same_word = len(inputs) if SAME_KEY in arguments.named else -1
        if index := arguments.named.get(SAME_KEY):
            inputs.append((index, -1, sort_storage(arguments.type(index)) or 0, 0, True))
        # Rows that tie on every key fall in order of their values, never of their threads.
        self._sort_words = len(inputs) + len(extras) + 1 if keys else 0
        self._extras = len(extras)
        return [*inputs, *extras, value]

    def time(self, arguments: Arguments) -> tuple[Input, int | None]:
        """The input, and the nanoseconds of its tick unless it is an integer."""
        for name, index in arguments.named.items():
            kind = arguments.type(index)
            if name.startswith(TIME) and (tick_of(kind) or kind.id in INTEGERS - {Id.HUGEINT}):
                return (index, -1, sort_storage(kind) or 0, int(name.split()[1]), True), tick_of(
                    kind
                )
        raise OptionError(
            f"{self.name} weighs by time: its ORDER BY must start with a date or time"
        )

    def in_order(self, states: np.ndarray) -> tuple[Groups, list[np.ndarray]]:
        """The values, and the words of each extra."""
        offsets = offsets_of(states[:, loops.USED] // self.words[loops.INPUTS])
        words = np.empty((self._extras + 1, offsets[-1]), np.int64)

        def collect(first: int, last: int) -> None:
            order = self._sort_words, self._same_word
            found = loops.collect_series(states, offsets, first, last, *order, words)
            if found != loops.ORDERED:
                raise needs_order(self.name, _WHY_UNORDERED[found])

        over_groups(collect, offsets, 10)
        *extras, values = map(read_only, words)
        return Groups(values.view(np.float64), offsets), extras


class _SeriesCall(_OrderedCall):
    def inputs(self, function: SeriesFunction[..., Any], arguments: Arguments) -> list[Input]:
        self._function, self.result_type = function, results.series_type(function)
        extras = [self.time(arguments)[0]] if function.needs_times else []
        return self.ordered_inputs(function, arguments, extras)

    def finish(self, states: np.ndarray) -> pa.Array:
        series, extras = self.in_order(states)
        result = self._function.of_groups(series, self.options, extras[0] if extras else None)
        return results.series_results(self._function, result, np.diff(series.offsets) > 0)


class _RowCall(_OrderedCall):
    """See `row_results`."""

    def inputs(self, function: RowFunction[...], arguments: Arguments) -> list[Input]:
        self._function, self.result_type, self._tick = function, pa.int64(), None
        if not any(name.startswith((SORT_KEY, PRESORTED)) for name in arguments.named):
            raise needs_window(function)
        self._is_timed = function.needs_times(self.options)
        extras: list[Input] = []
        if self._is_timed:
            time, self._tick = self.time(arguments)
            extras = [time]
        elif function.takes_integers and (kind := arguments.type(0)).id == Id.BIGINT:
            extras = [(0, -1, sort_storage(kind) or 0, 0, True)]
        function.check(self.options, self._tick)
        return self.ordered_inputs(function, arguments, extras)

    def finish(self, states: np.ndarray) -> pa.Array:
        series, extras = self.in_order(states)
        rows = Rows(*series, new_states(series.size))
        if self._is_timed:
            rows = rows._replace(times=Times(extras[0], self._tick))
        elif extras:
            rows = rows._replace(
                integers=read_only(np.where(np.isnan(rows.values), NULL, extras[0]))
            )
        first = results_of(self.execution).add(self._function.compute(rows, **self.options))
        return results.numbers(first + series.offsets[:-1], int)


class _FitCall(_Call):
    def inputs(self, function: Fit, arguments: Arguments) -> list[Input]:
        self._model = function.model(**self.options)
        self._fields = value_fields(function.model)
        self.result_type = results.struct_type(self._fields)
        features = features_of(arguments.type(0), self.name)
        self._names = features.names
        if TARGET_NAME in arguments.named:
            target = arguments.value(arguments.named[TARGET_NAME])
            if target.lower() in map(str.lower, features.names or ()):
                raise DataError(f"{self.name}: the target {target!r} is also among the features")
        if features.elements:
            self.elements = 0, *features.elements, False
        formats = features.formats(self.name, list(range(len(features.fields))))
        inputs: list[Input] = [(0, *format, False) for format in formats]
        return [*inputs, self.number(function, arguments, 1)] if self._model.supervised else inputs

    def finish(self, states: np.ndarray) -> pa.Array:
        values: list[dict[str, Any] | None] = [None] * len(states)
        for width in set(states[:, loops.WIDTH].tolist()) - {0}:
            groups = np.flatnonzero(states[:, loops.WIDTH] == width)
            fits = self._model.fit_groups(self._rows(states[groups], width), self._names)
            fits = [
                fitted and fitted._replace(dropped=fitted.dropped + skipped)
                for fitted, skipped in zip(
                    fits, states[groups, loops.SKIPPED].tolist(), strict=True
                )
            ]
            for group, value in zip(groups, values_of(self._model, fits), strict=True):
                values[group] = value
        return results.structs(self._fields, values)

    def _rows(self, states: np.ndarray, width: int) -> Groups:
        offsets = offsets_of(states[:, loops.USED] // width)
        rows = np.empty((offsets[-1], width))
        targets = (rows.ctypes.data + 8 * width * offsets[:-1]).tolist()
        for target, state in zip(targets, states.tolist(), strict=True):
            C.memmove(target, state[loops.BUFFER], 8 * state[loops.USED])
        target_is_first = self.elements and self._model.supervised
        return Groups(np.roll(rows, -1, axis=1) if target_is_first else rows, offsets)


CALLS = {
    Reduction: _ReductionCall,
    SeriesFunction: _SeriesCall,
    RowFunction: _RowCall,
    Fit: _FitCall,
}


def _options(function: Function, arguments: Arguments) -> dict[str, Any]:
    if arguments.positional != len(function.arguments):
        raise OptionError(f"wrong number of arguments: write {function.usage}")
    given = {}
    for name, index in arguments.named.items():
        if not name.startswith(HIDDEN):
            try:
                given[name.lower()] = arguments.value(index)
            except QueryError:
                raise OptionError(f"{function.name}: {name} must be a constant") from None
    return function.options.checked(given)


def _memory_limit(context: int) -> int:
    value = C.c_int64()
    get(
        "config_get_option_value",
        get("context_get_config", context),
        "memory_limit",
        C.byref(value),
    )
    found = re.fullmatch(r"([\d.]+) ?([KMGTP]?)\w*", str(constant(value.value)))
    if found is None:
        return 2**62
    return int(min(2**62, float(found[1]) * 1024 ** " KMGTP".index(found[2] or " ")))


def binder(function: Function) -> int:
    @python_callback
    def bind(info: int, result: int, context: int) -> None:
        bound = CALLS[type(function)](function, Arguments.of(info), context)
        text = type_text(bound.result_type)
        call("aggregate_function_bind_set_return_type", result, sql_type(context, text))
        bound.hand_over("function_bind_set_bind_data", info)

    return bind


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
    raise QueryError(
        f"{bound.name} needs more than {bound.budget / 2**20:,.0f} MiB (half of memory_limit) to "
        "hold its rows: use fewer rows or a narrower frame, or SET memory_limit"
    )
