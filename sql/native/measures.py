"""Binding and running `distance` and `norm`."""

import math

import numpy as np
import pyarrow as pa

from ...engine.dictionary import Dictionary, lock, unlock
from ...engine.errors import DataError, OptionError
from ...engine.jit import Callback, part
from ...engine.memory import address_of, doubles, invoke, words
from ...engine.ml.neighbours import distances, heaps
from ...engine.ml.neighbours.declaring import Measure
from ...engine.ml.neighbours.measures import check_lengths, matched, scales_of
from . import reading
from .callbacks import held, python_callback
from .capi import getter
from .features import FeatureTypes, feature_types
from .labels import TEXT, read_codes
from .logical import Arguments, Id
from .scalars import ScalarCall
from .writing import get_data, set_null

# The words of a bound call. WIDTH is that of SCALES, or -1 if rows of any length have scales of 1.
# The address of each side's words follows.
_RUN, _FAIL, _METRIC, _POWER, _WIDTH, _SCALES, _SIDE_COUNT, _SIDES = range(8)
# The words of a side are its number of fields, and each one's position, storage and scale or
# dictionary. Those of a list are -1, and its fixed length, storage and scale.
_FIELDS, _FORMATS = range(2)
_VIEW_BYTES = 8 * reading.VIEW_WORDS

_get_call = getter("scalar_function_exec_get_bind_data")
_get_count = getter("scalar_function_exec_get_row_count")
_get_argument = getter("scalar_function_exec_get_arg")
_get_result = getter("scalar_function_exec_get_result")


class MeasureCall(ScalarCall):
    def __init__(self, function: Measure, arguments: Arguments) -> None:
        self.name, options = function.name, arguments.options_of(function)
        types = list(map(arguments.type, arguments.given_to(function)))
        power, ranges = options.get("p", 2.0), options.get("ranges")
        metric = distances.code_of(options.get("metric", "euclidean"), power)
        if any(kind.id == Id.NULL for kind in types):
            super().__init__(function, arguments, np.array([_give_nulls.address]))
            return
        sides = [feature_types(kind, self.name) for kind in types]
        if order := len(sides) == 2 and matched(sides[0].names, sides[1].names):
            sides[1] = sides[1]._replace(fields=[sides[1].fields[j] for j in order])
        structs = [side for side in sides if not side.elements]
        width = len(structs[0].fields) if structs else -1 if ranges is None else len(ranges)
        for side in structs:
            check_lengths(self.name, width, len(side.fields))
        is_text = np.zeros(max(width, 0), np.bool_)
        for j in range(width if len(structs) == 2 else 0):
            is_text[j] = all(side.fields[j][1].id in (Id.VARCHAR, Id.NULL) for side in structs)
            is_text[j] &= any(side.fields[j][1].id == Id.VARCHAR for side in structs)
        if width < 0 and metric == distances.GOWER:
            raise OptionError(f"{self.name}: 'gower' needs ranges, one for each number")
        self._texts, self._scales = Dictionary(), scales_of(self.name, metric, ranges, is_text)
        self._sides = [np.array(self._described(side, is_text)) for side in sides]
        head = _measure.address, _wrong_length, metric, np.float64(power).view(np.int64), width
        tail = self._scales.ctypes.data, len(sides), *(x.ctypes.data for x in self._sides)
        super().__init__(function, arguments, np.array([*head, *tail], np.int64))

    @classmethod
    def result_type(cls, function: Measure, arguments: Arguments) -> pa.DataType:
        return pa.float64()

    def rewind(self) -> bool:
        return not len(getattr(self, "_texts", ()))

    def _described(self, side: FeatureTypes, is_text: np.ndarray) -> list[int]:
        if side.elements:
            return [-1, *side.elements]
        described = [len(side.fields)]
        for j, (field, kind) in enumerate(side.fields):
            if is_text[j] and kind.id == Id.VARCHAR:
                described += field, TEXT, self._texts.address
            else:
                described += field, *reading.number_format(kind, side.label(self.name, field))
        return described


@python_callback
def _wrong_length(address: int, first: int, second: int) -> None:
    check_lengths(held(address).name, first, second)
    raise DataError(f"{held(address).name}: there is no memory for more texts")


@Callback
def _give_nulls(info: int, context: int, err: int) -> None:
    for row in range(_get_count(info, err)):
        set_null(_get_result(info, err), row, err)


@Callback
def _measure(info: int, context: int, err: int) -> None:
    bound, count = _get_call(info, err), _get_count(info, err)
    call, views = words(bound), np.empty(4 * reading.VIEW_WORDS, np.int64)
    # A struct's rows are read all at once, and a list's one at a time.
    widest = max(call[_WIDTH], 0)
    structs = np.empty((2, count * widest))
    for side in range(call[_SIDE_COUNT]):
        about, vector = words(call[_SIDES + side]), _get_argument(info, side, err)
        view, columns = address_of(views) + 2 * side * _VIEW_BYTES, address_of(structs[side])
        if about[_FIELDS] >= 0:
            if not _read_struct(bound, side, vector, view, count, columns, err):
                return
        elif not reading.open_lists(vector, view, view + _VIEW_BYTES, err):
            return
        for row in range(count if call[_WIDTH] < 0 else 0):
            widest = max(widest, reading.list_at(view, row, about[_FORMATS])[1])
    # Both rows, the scales, and what `prepare` needs.
    room = np.zeros((3 + heaps.ENTRY, widest))
    for j in range(widest):
        room[2, j] = 1.0 if call[_WIDTH] < 0 else doubles(call[_SCALES])[j]
    _measure_rows(bound, views, structs, room, count, _get_result(info, err), err)


@part
def _measure_rows(
    bound: int,
    views: np.ndarray,
    structs: np.ndarray,
    room: np.ndarray,
    count: int,
    result: int,
    err: int,
) -> None:
    call, out, power = words(bound), get_data(result, err), doubles(bound)[_POWER]
    metric, lists, rows, size = call[_METRIC], address_of(views), address_of(room), room.strides[0]
    for row in range(count):
        width, first = call[_WIDTH], 0
        for side in range(call[_SIDE_COUNT]):
            about, own = words(call[_SIDES + side]), rows + side * size
            if about[_FIELDS] < 0:
                view, storage = lists + 2 * side * _VIEW_BYTES, about[_FORMATS + 1]
                first, length = reading.list_at(view, row, about[_FORMATS])
                if first < 0:
                    break
                if width >= 0 and length != width:
                    invoke(call[_FAIL], (bound, width, length, err))
                    return
                width, scale = length, about[_FORMATS + 2]
                reading.read_numbers(view + _VIEW_BYTES, storage, scale, first, width, own, 1)
            for j in range(about[_FIELDS]):
                doubles(own)[j] = structs[side, j * count + row]
            if distances.is_angle(metric):
                distances.prepare(metric, own, width, rows + 3 * size)
        total = math.nan
        if first >= 0:
            total = distances.total_of(metric, power, rows, rows + size, rows + 2 * size, width)
        doubles(out)[row] = distances.finished(metric, power, total, width)
        if math.isnan(doubles(out)[row]):
            set_null(result, row, err)


@part
def _read_struct(
    bound: int, side: int, vector: int, view: int, count: int, out: int, err: int
) -> bool:
    """A run of `count` doubles for each field."""
    about = words(bound)[_SIDES + side]
    for j in range(words(about)[_FIELDS]):
        field, column = words(about + 8 * (_FORMATS + 3 * j)), out + 8 * j * count
        if not reading.open_view(reading.get_child(vector, field[0], err), view, err):
            return False
        if field[1] != TEXT:
            reading.read_numbers(view, field[1], field[2], 0, count, column, 1)
            continue
        lock(field[2])
        fits = read_codes(view, TEXT, field[2], True, 0, count, column)
        unlock(field[2])
        if not fits:
            invoke(words(bound)[_FAIL], (bound, 0, 0, err))
            return False
    return True
