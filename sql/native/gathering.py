"""Binding and finishing the aggregates that take whole columns: fits and column functions."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.column_functions import Column, Gathering
from ...engine.documents import Documents
from ...engine.errors import DataError
from ...engine.features import Features
from ...engine.jit import kernel
from ...engine.labels import Labels
from ...engine.memory import address_of, doubles, words
from ...engine.parallel import over_rows
from ...engine.reductions import Mergeable
from ...engine.results import array_of, arrow_type
from . import aggregate_loops as loops
from .aggregates import TARGET_NAME, Call, Input, over_budget
from .buffers import BLOCKS, BUFFER, SHELF, SHELVED, SKIPPED, USED, WIDTH
from .callbacks import held, python_callback
from .features import FeatureTypes, feature_types
from .integers import IntegerReader
from .kept_columns import KeptColumn, is_sparse_vector, token_type
from .labels import LabelReader
from .logical import INTEGERS, Arguments, Id, SqlType
from .reading import is_number, number_format


class GatheringCall(Call):
    """A record holds the arguments after the features, and then each feature."""

    block_words = 2**17

    def inputs(self, function: Gathering, arguments: Arguments) -> list[Input]:
        self._function = function
        self._features: FeatureTypes | None = None
        self._state: Mergeable | None = None
        # By their place in the record.
        self._readers: dict[int, LabelReader] = {}
        self._kept: dict[int, KeptColumn] = {}
        inputs = self.leading(arguments)
        types: dict[str, pa.DataType] = {}

        def add(index: int, field: int, kind: SqlType, what: str, is_label: bool) -> None:
            if is_label:
                # Repeats are counted by their codes.
                is_own = kind.id in INTEGERS - {Id.HUGEINT} and not function.counts_repeats
                reader = (IntegerReader if is_own else LabelReader)(kind, what)
                self._readers[len(inputs)] = reader
                read_as = loops.INTEGER if is_own else loops.LABEL
                inputs.append((index, field, reader.storage, reader.dictionary.address, read_as))
            else:
                inputs.append((index, field, *number_format(kind, what), loops.NUMBER))

        is_sparse = function.kinds[0] is Features and is_sparse_vector(arguments.type(0))
        if is_sparse and not function.takes_sparse:
            takers = "fit_logistic and fit_naive_bayes do"
            raise DataError(
                f"{self.name} takes no list of structs, such as a sparse vector: {takers}"
            )
        for index, name, kind in zip(self.given, function.arguments, function.kinds, strict=False):
            if kind is Documents or (kind is Features and is_sparse):
                what = f"{self.name}: {name}"
                if kind is Documents:
                    types[name] = token_type(arguments.type(index), what)
                self._kept[len(inputs)] = KeptColumn(arguments.type(index), what)
                inputs.append((index, -1, 0, _keep, loops.KEPT))
            elif kind is not Features:
                add(index, -1, arguments.type(index), f"{self.name}: {name}", kind is Labels)
                types[name] = (
                    self._readers[len(inputs) - 1].type if kind is Labels else pa.float64()
                )
        if function.counts_repeats:
            inputs.append((0, -1, 0, 0, loops.REPEATS))
        self._plain = len(inputs)
        if function.kinds[0] is Features and not is_sparse:
            features = self._features = feature_types(arguments.type(0), self.name)
            self._refuse_target(features, arguments)
            if features.elements:
                self.elements = 0, *features.elements, loops.NUMBER
            for i, (field, kind) in enumerate(features.fields):
                what, is_text = features.label(self.name, i), kind.id == Id.VARCHAR
                if not (is_text or is_number(kind)):
                    raise DataError(f"{what} must be a number or text: cast the {kind.text}")
                add(0, field, kind, what, is_text)
            if not self._readers:
                self._keep_sums(Features(np.empty((0, len(features.fields))), features.names, {}))
        self.result_type = arrow_type(function.returns, types.__getitem__)
        return inputs

    def leading(self, arguments: Arguments) -> list[Input]:
        """Inputs of a subclass's own, which come first in the record."""
        return []

    def keep(self, place: int, vector: int, count: int, out: int) -> None:
        if self._kept[place].bytes > self.budget:
            raise over_budget(self)
        self._kept[place].keep(vector, count, out)

    def _keep_sums(self, features: Features) -> None:
        is_weighted = "weight" in self._function.arguments[: len(self.given)]
        if state := self._function.mergeable(features, is_weighted, self.options):
            self._state, self.state_words, self.accumulate = state, state.words, state.add.address
            self.merge = state.merge.address, state.detail

    def _refuse_target(self, features: FeatureTypes, arguments: Arguments) -> None:
        if TARGET_NAME in arguments.named:
            target = arguments.value(arguments.named[TARGET_NAME])
            if target.lower() in map(str.lower, features.names or ()):
                raise DataError(f"{self.name}: the target {target!r} is also among the features")

    def finish(self, states: np.ndarray) -> pa.Array:
        if self._state:
            return self._state.finish(states, self.result_type)
        values: list[Any] = [None] * len(states)
        for width in set(states[:, WIDTH].tolist()) - {0}:
            groups = np.flatnonzero(states[:, WIDTH] == width)
            found = self._function.of_groups(*self._columns(states[groups], width), self.options)
            for group, value in zip(groups.tolist(), found, strict=True):
                values[group] = value
        return array_of(self.result_type, values)

    def _columns(self, states: np.ndarray, width: int) -> tuple[list[Column], np.ndarray]:
        # A NULL in place of a list of features was only counted, and comes back as a row of NULLs.
        offsets = offsets_of((states[:, SHELVED] + states[:, USED]) // width + states[:, SKIPPED])
        addresses, lengths = np.empty((2, (states[:, BLOCKS] + 2).sum()), np.int64)
        _list_pieces(states, width, addresses, lengths)
        pieces = addresses, offsets_of(lengths)
        readers = self._readers
        rows = int(offsets[-1])
        plain, matrix = np.empty((self._plain, rows)), np.empty((rows, width - self._plain))
        over_rows(lambda a, b: _split(*pieces, a, b, plain, matrix), rows, width)
        columns: list[Any] = [
            readers[i].labels(x) if i in readers else x for i, x in enumerate(plain)
        ]
        for i, kept in self._kept.items():
            columns[i] = kept.column(plain[i])
        if self._features:
            categories = {}
            for j in (i - self._plain for i in readers if i >= self._plain):
                labels = readers[j + self._plain].labels(matrix[:, j])
                matrix[:, j], categories[j] = labels.as_doubles(), labels.values
            columns.insert(0, Features(matrix, self._features.names, categories))
        return columns, offsets


@python_callback
def _keep(address: int, place: int, vector: int, count: int, out: int) -> None:
    held(address).keep(place, vector, count, out)


@kernel
def _list_pieces(states: np.ndarray, width: int, addresses: np.ndarray, rows: np.ndarray) -> None:
    """For each state: its blocks, its buffer, and then its skipped rows, at the address 0."""
    piece = 0
    for state in states:
        for i in range(state[BLOCKS]):
            block = words(words(state[SHELF])[i])
            addresses[piece + i], rows[piece + i] = block[BUFFER], block[USED] // width
        piece += state[BLOCKS] + 2
        addresses[piece - 2], rows[piece - 2] = state[BUFFER], state[USED] // width
        addresses[piece - 1], rows[piece - 1] = 0, state[SKIPPED]


@kernel
def _split(
    addresses: np.ndarray,
    offsets: np.ndarray,
    start: int,
    stop: int,
    plain: np.ndarray,
    matrix: np.ndarray,
) -> None:
    piece, width = 0, len(plain) + matrix.shape[1]
    nulls = np.full(width, np.nan)
    for row in range(start, stop):
        while offsets[piece + 1] <= row:
            piece += 1
        place = 8 * width * (row - offsets[piece])
        record = addresses[piece] + place if addresses[piece] else address_of(nulls)
        for i in range(len(plain)):
            plain[i, row] = doubles(record)[i]
        target = doubles(address_of(matrix) + 8 * row * matrix.shape[1])
        for j in range(matrix.shape[1]):
            target[j] = doubles(record)[len(plain) + j]
