"""Binding and finishing the series functions whose results name keys and times."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import Groups
from ...engine.errors import DataError, OptionError
from ...engine.labels import Labels
from ...engine.places import Keyed, PlaceFunction
from ...engine.ticks.words import HIGHEST, LOWEST
from . import aggregate_loops as loops
from .aggregates import Input, OrderedCall
from .labels import LabelReader
from .logical import Arguments, Id, arrow_type_of, doubles_in
from .planned import VARYING

# The types that no result can have, and those whose ticks are a thousandth as long.
_FINER = {Id.TIMESTAMP_S: pa.timestamp("ms"), Id.TIME: pa.time64("ns")}


class PlaceCall(OrderedCall):
    """A record holds any key, the sort keys, the time, the varying options and the value.

    With the key in front, sorting leaves each series in one piece. The time is left out if it is
    a sort key, and the options are labels of their text.
    """

    time_ascends = True

    def inputs(self, function: PlaceFunction, arguments: Arguments) -> list[Input]:
        given, self.given = self.given, self.given[:1]
        self._readers: dict[str, LabelReader] = {}

        def label(name: str, index: int) -> Input:
            reader = LabelReader(arguments.type(index), f"{self.name}: {name}")
            self._readers[name] = reader
            return index, -1, reader.storage, reader.dictionary.address, loops.LABEL

        time, kind = self.time(arguments)
        self._time_id, time_type = kind.id, _FINER.get(Id(kind.id)) or arrow_type_of(kind)
        varying = {
            name.removeprefix(VARYING): index
            for name, index in arguments.named.items()
            if name.startswith(VARYING)
        }
        self._varying = list(varying)
        inputs = self.ordered_inputs(function, arguments, [label(*x) for x in varying.items()])
        front = [label("by", index) for index in given[1:]]
        self._time_word = len(front)
        if self.sort_words:
            self.sort_words += len(front)
        else:
            front.append(time)
        self.given, self.extras = given, len(front) + len(inputs) - 1
        keys = {"by": self._readers["by"].type} if given[1:] else {}
        self._function = function.settled(time=time_type, **keys)
        self.result_type = self._function.result.type
        return front + inputs

    def finish(self, states: np.ndarray) -> pa.Array:
        (values,), offsets, words = self.in_order(states)
        times, parts = self._times(words[self._time_word]), []
        for first, last, options in self._runs(offsets, words[len(words) - len(self._varying) :]):
            if options is None:
                parts.append(pa.nulls(last - first, self.result_type))
                continue
            rows = slice(offsets[first], offsets[last])
            x = Groups(values[rows], offsets[first : last + 1] - rows.start)
            if "by" in self._readers:
                source = Keyed.split(x, times[rows], words[0][rows], partial(self._labels, "by"))
            else:
                source = Keyed.whole(x, times[rows])
            parts.append(self._function.result.array(self._function.compute(source, **options)))
        return pa.concat_arrays(parts) if parts[1:] else parts[0]

    def _labels(self, name: str, words: np.ndarray) -> Labels:
        return self._readers[name].labels(words.view(np.float64))

    def _times(self, words: np.ndarray) -> np.ndarray:
        if self._time_id == Id.UBIGINT:
            return words ^ LOWEST
        if words.max(initial=0) == HIGHEST or words.min(initial=0) == LOWEST:
            raise DataError(f"{self.name}: a row has no time: filter such rows out")
        return words * 1000 if self._time_id in _FINER else words

    def _runs(
        self, offsets: np.ndarray, varying: list[np.ndarray]
    ) -> Iterator[tuple[int, int, dict[str, Any] | None]]:
        """Ranges of groups that share their options, which are None if one of them is NULL."""
        if not varying or not offsets[-1]:
            yield 0, len(offsets) - 1, None if varying else self.options
            return
        firsts = np.minimum(offsets[:-1], offsets[-1] - 1)
        codes = np.array([words[firsts] for words in varying])
        for name, words, of_groups in zip(self._varying, varying, codes, strict=True):
            if (words != np.repeat(of_groups, np.diff(offsets))).any():
                raise OptionError(f"{self.name}: {name} must be the same throughout a group")
        changes = np.flatnonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0)) + 1
        for first, last in pairwise([0, *changes.tolist(), len(firsts)]):
            given = {
                name: self._option(name, code)
                for name, code in zip(self._varying, codes[:, first], strict=True)
            }
            options = self.options | self._function.options.checked(self.options | given)
            yield first, last, None if None in given.values() else options

    def _option(self, name: str, word: np.int64) -> Any:
        (code,), texts = self._labels(name, np.array([word]))
        if code < 0:
            return None
        text: str = texts[int(code)]
        return doubles_in(text) if self._function.varying[name] == "DOUBLE[]" else text
