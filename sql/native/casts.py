"""Casts of times that DuckDB gets wrong or lacks.

It rounds nanoseconds, which puts 23:59:59.999999999 in the next day, also in `date_trunc` and
`time_bucket`. And most of its casts to and from TIMESTAMPTZ_NS ignore the time zone.
"""

from typing import NamedTuple

from ...engine.arrays import DAY
from ...engine.jit import Callback, part
from ...engine.memory import int32s, stack_words, words
from . import reading
from .capi import action, destroyer, getter
from .logical import Id
from .writing import get_data, get_vector, set_null

_INFINITY = 2**63 - 1
_DATE_INFINITY = 2**31 - 1
_MICROS, _DATE, _TIME, _TIME_NS, _WIDEN, _BY_DUCKDB = range(6)


class Cast(NamedTuple):
    source: Id
    target: Id
    how: int
    # A type to which DuckDB casts first, exactly, to apply the time zone.
    via: int = 0
    # Of the overloads that implicit casts can reach, DuckDB takes the cheapest. -1 is explicit.
    cost: int = -1

    @property
    def word(self) -> int:
        return self.how | self.via << 8


CASTS = [
    Cast(Id.TIMESTAMP_NS, Id.TIMESTAMP, _MICROS, cost=120),
    Cast(Id.TIMESTAMP_NS, Id.DATE, _DATE),
    Cast(Id.TIMESTAMP_NS, Id.TIME, _TIME),
    Cast(Id.TIMESTAMPTZ_NS, Id.TIMESTAMPTZ, _MICROS, cost=200),
    Cast(Id.TIMESTAMPTZ_NS, Id.TIME, _TIME, via=Id.TIMESTAMP_NS),
    Cast(Id.TIMESTAMPTZ_NS, Id.TIME_NS, _TIME_NS, via=Id.TIMESTAMP_NS),
    Cast(Id.TIMESTAMPTZ_NS, Id.TIMESTAMP_MS, _BY_DUCKDB, via=Id.TIMESTAMP_NS),
    Cast(Id.TIMESTAMPTZ_NS, Id.TIMESTAMP_S, _BY_DUCKDB, via=Id.TIMESTAMP),
    Cast(Id.TIMESTAMPTZ, Id.TIME, _BY_DUCKDB, via=Id.TIMESTAMP),
    Cast(Id.TIMESTAMPTZ, Id.TIME_NS, _TIME_NS, via=Id.TIMESTAMP_NS),
    *(
        Cast(zoneless, Id.TIMESTAMPTZ_NS, _BY_DUCKDB, via=Id.TIMESTAMPTZ, cost=124)
        for zoneless in (Id.DATE, Id.TIMESTAMP_S, Id.TIMESTAMP_MS, Id.TIMESTAMP)
    ),
    # Stored times are TIME_NS, which DuckDB would neither compare with TIME '09:30' nor add to.
    Cast(Id.TIME_NS, Id.TIME, _MICROS, cost=200),
    Cast(Id.TIME, Id.TIME_NS, _WIDEN, cost=100),
]

_get_word = getter("cast_function_exec_get_user_data")
_get_count = getter("cast_function_exec_get_row_count")
_get_mode = getter("cast_function_exec_get_mode")
_get_input = getter("cast_function_exec_get_input")
_get_output = getter("cast_function_exec_get_output")
_get_factory = getter("context_get_factory")
_new_type = getter("factory_create_type_from_id")
_new_chunk = getter("data_chunk_create")
_cast = action("vector_cast")
_destroy_type = destroyer("logical_type")
_destroy_chunk = destroyer("data_chunk")


@Callback
def cast_times(info: int, context: int, err: int) -> None:
    word, source, owned = _get_word(info, err), _get_input(info, err), stack_words()
    words(owned)[0] = words(owned)[1] = 0
    factory, mode = _get_factory(context, err) if word >> 8 else 0, _get_mode(info, err)
    if word >> 8:
        words(owned)[0] = _new_type(factory, word >> 8, 0, 0, 0, err)
        words(owned)[1] = _new_chunk(factory, owned, 1, err)
        between = get_vector(words(owned)[1], 0, err)
        source = 0 if _cast(factory, source, between, mode, 0, 0, err) else between
    if source and word & 0xFF == _BY_DUCKDB:
        _cast(factory, source, _get_output(info, err), mode, 0, 0, err)
    elif source:
        _convert(source, word & 0xFF, _get_count(info, err), _get_output(info, err), err)
    _destroy_type(owned)
    _destroy_chunk(owned + 8)


@part
def _convert(source: int, how: int, rows: int, output: int, err: int) -> None:
    view = stack_words()
    if not reading.open_view(source, view, err):
        return
    values, out = words(words(view)[reading.DATA]), get_data(output, err)
    for row in range(rows):
        at = reading.position(view, row)
        ticks = values[at] if at >= 0 else 0
        infinite = abs(ticks) == _INFINITY
        if at < 0 or (infinite and how in (_TIME, _TIME_NS)):
            set_null(output, row, err)
        elif how == _MICROS:
            words(out)[row] = ticks if infinite else ticks // 1000
        elif how == _DATE:
            int32s(out)[row] = ticks // _INFINITY * _DATE_INFINITY if infinite else ticks // DAY
        elif how == _WIDEN:
            words(out)[row] = ticks * 1000
        else:
            words(out)[row] = ticks % DAY // 1000 if how == _TIME else ticks % DAY
