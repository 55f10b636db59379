"""Formulas over columns, run a block of rows at a time so that their parts stay in the cache."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .block_loop import FETCHED_BYTES, FETCHES, GATE, run_blocks
from .block_operations import BLOCK, CHOOSE_BITS, LOGARITHM, Operation
from .columns import numbers_of, packed_bits
from .search import Ranges
from .sources import Sources
from .words import empty

# The terms that every formula starts with. As bits, they are false and true.
NONE, ALL = 0, 1


class Input(NamedTuple):
    """One of the buffers of a column in Arrow's layout."""

    name: str
    buffer: int
    row_bits: int


class Formula:
    """Terms, each known by its number. One that is asked for twice is worked out once."""

    def __init__(self) -> None:
        self.terms: dict[tuple[Operation | Input | int, tuple[int, ...]], int] = {}
        self._constants: dict[int, int] = {}
        self.term(0)
        self.term(-1)

    def term(self, source: Operation | Input | int, *operands: int) -> int:
        """An operation on other terms, an input, or a constant word."""
        term = self.terms.setdefault((source, operands), len(self.terms))
        if isinstance(source, int):
            self._constants[term] = source
        return term

    def constant_of(self, term: int) -> int | None:
        return self._constants.get(term)

    @property
    def is_costly(self) -> bool:
        """Whether it takes far longer than reading its inputs."""
        return any(source is LOGARITHM for source, _ in self.terms)

    def choose_bits(self, test: int, first: int, second: int) -> int:
        if test in (NONE, ALL) or first == second:
            return second if test == NONE else first
        is_test = first in (ALL, test) and second in (NONE, test)
        return test if is_test else self.term(CHOOSE_BITS, test, first, second)

    def both(self, a: int, b: int) -> int:
        return self.choose_bits(a, b, NONE)

    def either(self, a: int, b: int) -> int:
        return self.choose_bits(a, ALL, b)


class Program:
    """What it takes to work out some terms. Each has a place: an input, an output or a slot."""

    def __init__(self, formula: Formula, wanted: Sequence[int], gate: int = ALL) -> None:
        """If all that is wanted is states, a block in which `gate` has no bit set is skipped."""
        terms, last_uses = list(formula.terms), dict.fromkeys([*wanted, gate], -1)
        for term in reversed(range(len(terms))):
            for operand in terms[term][1] if term in last_uses else ():
                last_uses.setdefault(operand, term)
        sources = {term: terms[term][0] for term in sorted(last_uses)}
        constants = {t: s for t, s in sources.items() if isinstance(s, int)}
        operations = {t: s for t, s in sources.items() if isinstance(s, Operation)}
        self._inputs = {t: s for t, s in sources.items() if isinstance(s, Input)}
        self._passed_on = {t: s for t, s in self._inputs.items() if t in wanted}
        self._outputs = {t: s for t, s in operations.items() if t in wanted}
        self._skips = gate != ALL
        places = {t: i for i, t in enumerate([*self._inputs, *self._outputs, *constants])}
        count, free, steps = len(places), [], []
        for term, operation in operations.items():
            if term not in places:
                places[term], count = (free.pop(), count) if free else (count, count + 1)
            operands = terms[term][1]
            steps.append([operation.callback.address, places[term]])
            steps[-1] += [*(places[each] for each in (operands * 3)[:3]), 0, -1]
            free += [places[t] for t in set(operands) if t in operations and last_uses[t] == term]
        table = np.array(steps, np.int64).reshape(-1, GATE + 1)
        if self._skips:
            table[sum(term <= gate for term in operations), GATE] = places[gate]
        row_bits = [each.row_bits for each in self._inputs.values()]
        fetches = [
            (place, BLOCK * bits // 8 + line)
            for place, bits in enumerate(row_bits)
            for line in range(0, BLOCK * bits // 8 if bits > 1 else 0, FETCHED_BYTES)
        ]
        # Those that a closed gate spares come last. Memory is quickest if the others take turns.
        fetches.sort(key=lambda each: (self._skips and [*self._inputs][each[0]] > gate, each[1]))
        # Each step fetches a share of the next block, so that memory is busy all the time.
        table[:, FETCHES] = np.diff(np.linspace(0, len(fetches), len(table) + 1).round())
        row_bits += [_row_bits(each) for each in self._outputs.values()]
        self._code = (
            table,
            np.array(fetches, np.int64).ravel(),
            np.array(row_bits, np.int64),
            np.array([*constants.values()], np.int64),
            (len(self._inputs), count),
        )

    def run(self, arrays: Mapping[str, Any], groups: Ranges) -> dict[int, np.ndarray] | None:
        """The wanted terms' words, packed bits or states, from Arrow arrays. None for a doubt.

        Terms other than states need all rows to be one group. States can also come from `Sources`
        of the same lengths, if no group has rows in two of their arrays.
        """
        count, found = len(groups.stops), {}
        rows = int(groups.stops[-1]) if count else 0
        for term, each in self._outputs.items():
            if each.state_words:
                found[term] = empty(count * each.state_words).reshape(count, each.state_words)
                if self._skips or not rows:
                    found[term].fill(0)
            else:
                padded = -(-rows // BLOCK) * BLOCK
                found[term] = empty(padded // 8, np.uint8) if each.gives_bits else empty(padded)
        if rows and found:
            outputs = [each.ctypes.data for each in found.values()]
            if run_blocks(*self._code, *self._sources(arrays, outputs, groups), *groups):
                return None
        for term, (name, buffer, bits) in self._passed_on.items():
            array = arrays[name]
            found[term] = packed_bits(array, buffer) if bits == 1 else numbers_of(array).view("i8")
        return found

    def _sources(
        self, arrays: Mapping[str, Any], outputs: list[int], groups: Ranges
    ) -> tuple[np.ndarray, np.ndarray]:
        """The addresses and spans that `run_blocks` takes."""
        inputs = [(arrays[each.name], each) for each in self._inputs.values()]
        if not (inputs and isinstance(inputs[0][0], Sources)):
            starts = [_start(*each) for each in inputs]
            return np.array([starts + outputs]), np.array([[0, len(groups.starts)]])
        firsts = inputs[0][0].firsts
        addresses = np.empty((len(firsts) - 1, len(inputs) + len(outputs)), np.int64)
        for place, starts in enumerate([*(_starts(*each) for each in inputs), *outputs]):
            addresses[:, place] = starts
        return addresses, np.column_stack([firsts[:-1], groups.starts.searchsorted(firsts[1:])])


def _row_bits(operation: Operation) -> int:
    return 0 if operation.state_words else 1 if operation.gives_bits else 64


def _starts(column: Sources, source: Input) -> np.ndarray:
    """The `_start` of each array, or 0 if it lacks that buffer."""
    if source.row_bits > 1:
        return column.addresses
    addresses, offsets = column.bitmaps(source.buffer)
    return (8 * addresses + offsets) * (addresses != 0)


def _start(array: Any, source: Input) -> int:
    """The address of its first row. That of a bit counts in bits."""
    address = array.buffers()[source.buffer].address
    if source.row_bits == 1:
        return 8 * address + array.offset
    return address + array.offset * source.row_bits // 8
