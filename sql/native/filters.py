"""From a WHERE condition to the keys and times that a scan has to read.

A selection may hold rows that fail the condition, but never lacks one that passes it.
"""

import ctypes as C
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine.arrays import DAY, tick_length
from ...partitions.pieces import Selection
from ...partitions.schema import Column, Schema
from .capi import Text, get, owned
from .logical import INTEGERS, Id, constant, sql_type

_CAST, _IS_NULL, _IN, _BETWEEN, _AND, _OR = 12, 14, 35, 38, 50, 51
_EQUAL, _LESS, _GREATER, _AT_MOST, _AT_LEAST, _NOT_DISTINCT = 25, 27, 28, 29, 30, 40
_CONSTANT, _FUNCTION, _COLUMN = 75, 141, 228
_MIRRORED = {_LESS: _GREATER, _GREATER: _LESS, _AT_MOST: _AT_LEAST, _AT_LEAST: _AT_MOST}
_COMPARISONS = {_EQUAL, _NOT_DISTINCT, *_MIRRORED}
_UNBOUNDED = 2**120


class _Clock(NamedTuple):
    getter: str
    tick: int
    zoned: bool = False


_CLOCKS: dict[int, _Clock] = {
    Id.DATE: _Clock("date", DAY),
    Id.TIMESTAMP_S: _Clock("timestamp_sec", 10**9),
    Id.TIMESTAMP_MS: _Clock("timestamp_ms", 10**6),
    Id.TIMESTAMP: _Clock("timestamp", 10**3),
    Id.TIMESTAMP_NS: _Clock("timestamp_ns", 1),
    Id.TIMESTAMPTZ: _Clock("timestamp_tz", 10**3, zoned=True),
    Id.TIMESTAMPTZ_NS: _Clock("timestamp_tz_ns", 1, zoned=True),
}
_TIME_OF_DAY = _Clock("time_ns", 1)


def selection_of(
    condition: int, columns: Sequence[Column | str], schema: Schema, context: int
) -> Selection:
    return _Reader(columns, schema, context).selection(condition)


def _kind(expression: int) -> int:
    return get("expression_get_type", expression)


def _children(expression: int) -> list[int]:
    count = get("expression_get_child_count", expression)
    return [get("expression_get_child", expression, i) for i in range(count)]


def _type_id(expression: int) -> int:
    with owned("logical_type", get("expression_get_return_type", expression)) as kind:
        return get("logical_type_get_id", kind)


def _number(expression: int) -> int | None:
    """An integer constant, or the nanoseconds of a temporal one."""
    if _kind(expression) != _CONSTANT:
        return None
    id, value = _type_id(expression), get("expression_constant_get_value", expression)
    if id in INTEGERS:
        return constant(value)
    with owned("value", value):
        clock = _TIME_OF_DAY if id == Id.TIME_NS else _CLOCKS.get(id)
        if clock is None or get("value_is_null", value):
            return None
        width = C.c_int32 if id == Id.DATE else C.c_int64
        return get(f"value_get_{clock.getter}", value, kind=width) * clock.tick


class _Reader:
    def __init__(self, columns: Sequence[Column | str], schema: Schema, context: int) -> None:
        self._columns, self._schema, self._context = columns, schema, context

    def selection(self, condition: int) -> Selection:
        kind, children = _kind(condition), _children(condition)
        if kind == _AND:
            selection = Selection()
            for child in children:
                selection &= self.selection(child)
            return selection
        if kind == _OR:
            return Selection.any_of([self.selection(child) for child in children])
        if kind == _IS_NULL and self._is_key(children[0]):
            return Selection(keys=frozenset([None]))
        if kind == _IN:
            return self._one_of(children[0], children[1:])
        if kind == _BETWEEN:
            # Whether its ends are included is not told.
            subject, low, high = children
            return self._compared(subject, _AT_LEAST, low) & self._compared(subject, _AT_MOST, high)
        if kind in _COMPARISONS:
            subject, value = children
            if _kind(subject) == _CONSTANT:
                subject, value, kind = value, subject, _MIRRORED.get(kind, kind)
            if kind in _MIRRORED:
                return self._compared(subject, kind, value)
            return self._one_of(subject, [value])
        return Selection()

    def _one_of(self, subject: int, values: list[int]) -> Selection:
        if any(_kind(value) != _CONSTANT for value in values):
            return Selection()
        if self._is_key(subject):
            keys = (constant(get("expression_constant_get_value", value)) for value in values)
            return Selection(keys=frozenset(None if key is None else str(key) for key in keys))
        if self._times(subject, 0, 0).spans is None:
            return Selection()
        return Selection.any_of([self._compared(subject, _EQUAL, value) for value in values])

    def _compared(self, subject: int, kind: int, value: int) -> Selection:
        number = _number(value)
        if number is None:
            return Selection()
        low = -_UNBOUNDED if kind in (_LESS, _AT_MOST) else number + (kind == _GREATER)
        high = _UNBOUNDED if kind in (_GREATER, _AT_LEAST) else number - (kind == _LESS)
        return self._times(subject, low, high)

    def _column(self, expression: int) -> Column | str | None:
        """The column that `expression` is, perhaps as another type of integer."""
        while _kind(expression) == _CAST and _type_id(expression) in INTEGERS:
            is_try = get("expression_cast_get_mode", expression)
            expression = _children(expression)[0]
            if is_try or _type_id(expression) not in INTEGERS:
                return None
        if _kind(expression) != _COLUMN:
            return None
        return self._columns[get("expression_column_ref_get_index", expression)]

    def _is_key(self, expression: int) -> bool:
        return self._schema.key is not None and self._column(expression) == self._schema.key

    def _times(self, expression: int, low: int, high: int) -> Selection:
        """The rows for which `expression` can lie from `low` to `high`."""
        time, kind = self._schema.time, _kind(expression)
        if time is None:
            return Selection()
        if self._column(expression) == time:
            tick = tick_length(time.dtype)
            return Selection.between(-(-low // tick), high // tick)
        children = _children(expression)
        source = _CLOCKS.get(_type_id(children[0])) if len(children) == 1 else None
        if source is None:
            return Selection()
        if (
            kind == _FUNCTION
            and get("expression_function_get_name", expression, kind=Text) == "year"
        ):
            low, high, zoned = _new_year(low), _new_year(high + 1) - 1, False
        elif kind == _CAST and (result := _CLOCKS.get(_type_id(expression))):
            zoned = result.zoned
            if result.tick > source.tick:
                low = -(-low // result.tick) * result.tick
                high = high // result.tick * result.tick + result.tick - 1
                low -= 0 if result.tick == DAY else result.tick  # it may round
        else:
            return Selection()
        if source.zoned and not zoned:
            low, high = low - max(self._offsets(low)), high - min(self._offsets(high))
        elif zoned and not source.zoned:
            low, high = low + min(self._offsets(low)), high + max(self._offsets(high))
        return self._times(children[0], low, high)

    def _offsets(self, around: int) -> list[int]:
        """How far the session's clocks are ahead of UTC, a day before and a day after."""
        if abs(around) > 2**63:
            return [-DAY, DAY]
        factory, offsets = get("context_get_factory", self._context), []
        naive = sql_type(self._context, "TIMESTAMP")
        for micros in ((around - DAY) // 1000, (around + DAY) // 1000):
            with (
                owned("value", get("value_create_timestamp_tz", factory, micros)) as instant,
                owned("value", get("value_cast", factory, instant, naive)) as wall,
            ):
                offsets.append(1000 * (get("value_get_timestamp", wall) - micros))
        return offsets


def _new_year(year: int) -> int:
    if not 0 < year < 10**6:
        return _UNBOUNDED if year > 0 else -_UNBOUNDED
    return int(np.datetime64(year - 1970, "Y").astype("M8[D]").view(np.int64)) * DAY
