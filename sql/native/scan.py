"""Stored tables in SQL: a table function that hands each thread ranges of the mapped files.

Python picks the ranges and opens the files, a few partitions at a time, as the threads ask for
them. So a scan holds few files at once, and a LIMIT ends it early.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
import pyarrow as pa

from ...engine.arrays import offsets_of
from ...engine.budget import thread_count
from ...engine.progress import expect
from ...partitions.batches import Batch
from ...partitions.cutting import bundled_parts
from ...partitions.files import ColumnData, Stack
from ...partitions.pieces import CODE, START, STOP, Pieces, Selection
from ...partitions.reader import StoredTable
from ...partitions.schema import Column
from . import scan_loop as loop
from . import writing
from .callbacks import CURRENT, Execution, Held, Unchanging, current, held, python_callback
from .capi import Text, call, get, owned
from .filters import selection_of
from .key_cells import key_cells
from .logical import Arguments, sql_type, type_text
from .tables import Table, Tables

FUNCTION = "splaydb_scan"
_SMALLEST_TASK, _LARGEST_TASK = 64 * 1024, 2 * 1024 * 1024
_ROW_NUMBER, _KEY_CODE = "row number", "key code"
_uses = itertools.count()
_findable: WeakValueDictionary[str, Tables] = WeakValueDictionary()
_values: dict[str, int] = {}


class _Scan(Unchanging):
    """One use of a table in a query. Filters only narrow the scan; DuckDB still applies them."""

    def __init__(self, table: Table, outputs: list[Column | str]) -> None:
        super().__init__(np.zeros(1), current())
        self.table, self.outputs = table, outputs
        self.selection = Selection()


class _Task(NamedTuple):
    """`rows` rows from `row` of `ranges[0]` on. `arrays` holds the memory that `columns` names."""

    ranges: np.ndarray
    row: int
    rows: int
    columns: np.ndarray
    arrays: list[object]


class _Plan:
    """How the columns that a query asks for are filled."""

    def __init__(self, table: Table, outputs: list[Column | str], context: int) -> None:
        self.keys, self._reads_keys = table.keys, table.schema.key in outputs
        self._columns = np.zeros((len(outputs), loop.COLUMN_WORDS), np.int64)
        self._stored: dict[int, Column] = {}
        self._cut_columns = current().tables.cut_columns
        for i, output in enumerate(outputs):
            if output == _ROW_NUMBER:
                self._columns[i, loop.MODE] = loop.ROW_NUMBER
            elif isinstance(output, Column) and (
                output != table.schema.key or output.dtype == pl.Null
            ):
                self._columns[i, loop.SHAPE] = writing.shape(output.arrow_type).ctypes.data
                self._stored[i] = output
            else:
                cells = key_cells(self.keys, output.dtype if isinstance(output, Column) else None)
                value = _any_value(context, type_text(cells.array.type))
                self._columns[i] = loop.PER_KEY, 0, cells.bytes.ctypes.data, cells.width, value

    def tasks(
        self, table: StoredTable, partitions: Iterator[Pieces], expected_rows: int
    ) -> Iterator[_Task]:
        """Each task costs a call to Python, so they start large; they shrink to end together."""
        left, done = expected_rows, expect(expected_rows)
        for pieces in partitions:
            ranges, (columns, arrays) = pieces.ranges, self._open(table, pieces)
            firsts = offsets_of(ranges[:, STOP] - ranges[:, START])
            first, total = 0, int(firsts[-1])
            while first < total:
                size = min(
                    max(left // (2 * thread_count()), _SMALLEST_TASK), _LARGEST_TASK, total - first
                )
                i = firsts.searchsorted(first, "right") - 1
                yield _Task(ranges[i:], ranges[i, START] + first - firsts[i], size, columns, arrays)
                first, left = first + size, max(left, total - first) - size
                done += size
        done[0] = expected_rows

    def _open(self, table: StoredTable, pieces: Pieces) -> tuple[np.ndarray, list[object]]:
        return self._filled(table.stacks(pieces.segments, self.columns, self._reads_keys))

    def _filled(self, stacks: list[Stack]) -> tuple[np.ndarray, list[object]]:
        """The words of the output columns, and what holds the memory that they name."""
        columns = self._columns.copy()
        for (i, column), stack in zip(self._stored.items(), stacks, strict=True):
            if self._cut_columns is not None and any(map(writing.is_cut, stack.arrays)):
                self._cut_columns.add(column.name)
            if "buffers" not in stack.derived:
                stack.derived.setdefault("buffers", np.array([*map(_buffers, stack.loaded)]))
            columns[i, loop.SOURCES] = stack.derived["buffers"].ctypes.data
        return columns, [*stacks]

    @property
    def columns(self) -> list[Column]:
        return list(self._stored.values())

    @property
    def names(self) -> set[str]:
        return {column.name for column in self._stored.values()}

    def task_of(self, compute: Callable[[], Batch | None]) -> _Task:
        if (batch := compute()) is None:
            return _Task(np.empty(0), 0, 0, self._columns, [])
        ranges = np.zeros((len(batch.codes), 4), np.int64)
        ranges[:, START], ranges[:, STOP], ranges[:, CODE] = *batch.runs, batch.codes
        arrays = (batch[column.name] for column in self._stored.values())
        plain = (a.dictionary_decode() if isinstance(a, pa.DictionaryArray) else a for a in arrays)
        return _Task(
            ranges, 0, batch.rows, *self._filled([Stack([ColumnData(a, 0)]) for a in plain])
        )


def _buffers(data: ColumnData) -> int:
    if "buffers" not in data.derived:
        nodes = writing.buffers(data.array)
        data.derived.setdefault("buffers", (nodes.ctypes.data, nodes))
    return data.derived["buffers"][0]


def _any_value(context: int, text: str) -> int:
    """A value of a key's type, for DuckDB to make a constant vector of."""
    if text not in _values:
        factory = get("context_get_factory", context)
        with owned("value", get("value_create_int", factory, 0)) as zero:
            _values[text] = get("value_cast", factory, zero, sql_type(context, text))
    return _values[text]


class _Run(Held):
    """One execution of a scan, shared by its threads."""

    def __init__(
        self, scan: _Scan, plan: _Plan, tasks: Iterator[_Task] | Sequence[Callable[[], _Task]]
    ) -> None:
        super().__init__(np.zeros(1), scan.execution)
        # The cells that the plan names live as long as these, and a table may make others.
        self.keys = plan.keys
        self.tasks, self.lock = enumerate(tasks), threading.Lock()


class _Cursor(Held):
    def __init__(self, run: _Run) -> None:
        super().__init__(np.zeros(loop.CURSOR_WORDS, np.int64), run.execution)
        self.run = run
        self.task: _Task | None = None
        self.words[[loop.CLAIM, loop.COPY]] = _claim, writing.copy_slices.address
        self.words[loop.NULL_CODE] = run.keys.codes.get(None, -1)


@python_callback
def replace_name(info: int, context: int) -> None:
    """Lets a stored table's name stand for its scan."""
    with owned("qname", get("replacement_scan_get_name", info)) as name:
        count = get("qname_get_part_count", name)
        *path, table = (get("qname_get_part", name, i, kind=Text) for i in range(count))
    execution = CURRENT.get(None)
    if execution is None or not is_default_schema(path):
        return
    if execution.tables.find(table) is None:
        execution.unknown_tables.append(table)
        return
    with owned("qname", get("qname_parse", FUNCTION)) as function:
        call("replacement_scan_set_function_name", info, function)
    factory = get("context_get_factory", context)
    # DuckDB merges parts of a plan that look alike, and cannot see what filters have narrowed.
    for argument in (table, str(next(_uses))):
        with owned("value", get("value_create_varchar", factory, argument)) as value:
            call("replacement_scan_add_argument", info, value)
    call("replacement_scan_set_alias", info, table)


def findable(tables: Tables) -> str:
    """A `use` that leads to the tables, for a view that DuckDB may bind on another thread."""
    use = f"view {next(_uses)}"
    _findable[use] = tables
    return use


def is_default_schema(path: list[str]) -> bool:
    return [part.lower() for part in path] in ([], ["main"], ["memory"], ["memory", "main"])


@python_callback
def bind(info: int, result: int, context: int) -> None:
    """`splaydb_scan(table, use, row := name, key := name)`. The options add numbering columns."""
    arguments = Arguments.of(info)
    if CURRENT.get(None) is None and (tables := _findable.get(arguments.value(1))):
        CURRENT.set(Execution(tables))
    table = current().tables[str(arguments.value(0))]
    outputs: list[Column | str] = list(table.schema.columns)
    declared = [(column.name, type_text(column.arrow_type)) for column in table.schema.columns]
    for option, output in (("row", _ROW_NUMBER), ("key", _KEY_CODE)):
        if option in arguments.named:
            outputs.append(output)
            declared.append((str(arguments.value(arguments.named[option])), "BIGINT"))
    for name, text in declared:
        call("table_function_bind_add_result_column", result, name, sql_type(context, text))
    call("table_function_bind_set_cardinality", result, table.rows, 0)
    (scan := _Scan(table, outputs)).hand_over("function_bind_set_bind_data", info)
    if (scans := current().tables.scans) is not None:
        scans.append(scan)


def _outputs(scan: _Scan, step: str, info: int) -> list[Column | str]:
    count = get(f"table_function_{step}_get_column_count", info)
    return [
        scan.outputs[get(f"table_function_{step}_get_column_index", info, i)] for i in range(count)
    ]


@python_callback
def push_filters(info: int, context: int) -> None:
    scan = held(get("table_function_filter_pushdown_get_bind_data", info))
    columns = _outputs(scan, "filter_pushdown", info)
    for i in range(get("table_function_filter_pushdown_get_filter_count", info)):
        condition = get("table_function_filter_pushdown_get_filter", info, i)
        scan.selection &= selection_of(condition, columns, scan.table.schema, context)


@python_callback
def start(info: int, context: int) -> None:
    scan = held(get("table_function_init_global_get_bind_data", info))
    plan = _Plan(scan.table, _outputs(scan, "init_global", info), context)
    table, selection = scan.table, scan.selection
    if isinstance(table, StoredTable):
        segments = table.candidates(selection)
        rows, keys = sum(segment.rows for segment in segments), selection.keys
        expected = rows if keys is None else rows * len(keys) // max(len(keys), len(table.keys), 1)
        tasks = plan.tasks(table, bundled_parts(table, selection, plan.columns), expected)
        threads = 1 + rows // _SMALLEST_TASK
    else:
        tasks = [partial(plan.task_of, each) for each in table.batches(plan.names, selection)]
        threads, expected = len(tasks), table.rows
    _Run(scan, plan, tasks).hand_over("table_function_init_global_set_global_state", info)
    call("table_function_init_global_set_max_threads", info, threads)
    scan.execution.most_rows = max(scan.execution.most_rows, expected)


@python_callback
def start_thread(info: int, context: int) -> None:
    run = held(get("table_function_init_local_get_global_state", info))
    _Cursor(run).hand_over("table_function_init_local_set_local_state", info)


@python_callback
def _claim(address: int) -> None:
    cursor = held(address)
    while True:
        cursor.task = None
        with cursor.run.lock:
            number, task = next(cursor.run.tasks, (0, None))
        cursor.task = task = task if isinstance(task, _Task | None) else task()
        if task is None or task.rows:
            break
    if task is not None:
        cursor.words[loop.COLUMNS : loop.NUMBER + 1] = (
            *(task.columns.ctypes.data, len(task.columns)),
            *(task.ranges.ctypes.data, task.row, task.rows),
            number << 32,
        )
