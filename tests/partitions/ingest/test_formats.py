import gzip
import io
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pyarrow as pa
import pytest

from splaydb.engine.errors import DataError

FRAME = pl.DataFrame(
    {
        "t": [date(2024, 1, 1) + timedelta(day) for day in range(50)],
        "k": ["007", "NA"] * 25,
        "p": [None, *(day + 0.5 for day in range(49))],
    }
)


def saved(frame, method):
    file = io.BytesIO()
    getattr(frame, f"write_{method}")(file)
    return file.getvalue()


@pytest.mark.parametrize("method", ["csv", "ndjson", "parquet", "ipc", "ipc_stream"])
@pytest.mark.usefixtures("small_parts")
def test_formats_are_told_by_their_content(read, method):
    assert read(saved(FRAME, method), name="f", time="t", by="k").equals(FRAME)
    assert read.parts > 2
    assert read(saved(FRAME.reverse(), method), name="f", time="t", by="k").equals(FRAME)


@pytest.mark.parametrize("method", ["csv", "parquet", "ipc", "ipc_stream"])
def test_no_rows(read, method):
    assert read(saved(FRAME.clear(), method), name="f", time="t", by="k").shape == (0, 3)


@pytest.mark.parametrize("method", ["parquet", "ipc", "ipc_stream"])
def test_cut_short(read, method):
    with pytest.raises(DataError, match="cannot be read"):
        read(saved(FRAME, method)[:-100], name="f")


@pytest.mark.usefixtures("small_parts")
def test_arrow_in_small_compressed_batches(read):
    table, file = FRAME.to_arrow(), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=3)
    assert read(file.getvalue(), name="f.feather").equals(FRAME)
    assert read.parts == 5


def test_typed_columns(read):
    frame = read(pl.DataFrame({"t": ["2024-01-02"], "k": [7], "s": ["1"]}), time="T", by="k")
    assert frame.rows() == [(date(2024, 1, 2), "7", "1")]
    assert read(pl.DataFrame({"k": [7]}), by="k", stored={"k": pl.Int64()}).item() == 7
    assert read(pl.DataFrame({"t": [timedelta(hours=9)]}), time="t").item() == timedelta(hours=9)
    moment = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    for number in (1700000000, 1.7e12):
        assert read(pl.DataFrame({"t": [number]}), time="t").item() == moment
    with pytest.raises(DataError, match="row 2, column 't'"):
        read(pl.DataFrame({"t": [1, None]}), time="t")
    for value in (1.5, True, [1]):
        with pytest.raises(DataError, match="row 1, column 't'"):
            read(pl.DataFrame({"t": [value]}), time="t")


@pytest.mark.usefixtures("small_parts")
def test_json_lines(read):
    text = '\ufeff{"t":1,"k":7,"p":"1.5"}\r\n\r\n' + '{"t":2,"k":7,"p":2}\n' * 30
    text += '{"k":"A","t":3,"book":[{"bid":1.5}]}'
    frame = read(gzip.compress(text.encode()), name="f.jsonl.gz", time="t", by="k")
    assert frame[[0, 20, -1]].rows() == [
        (1, "7", 1.5, None),
        (2, "7", 2.0, None),
        (3, "A", None, [{"bid": 1.5}]),
    ]


@pytest.mark.parametrize("line", ['{"t":1,"p":"oops"}', '{"p":1}', '{"t":1,', "[1]", '{"t":NaN}'])
@pytest.mark.usefixtures("small_parts")
def test_a_bad_line_of_json(read, line):
    with pytest.raises(DataError, match=r"f\.jsonl, line 42"):
        read('{"t":1,"p":2}\n' * 40 + f"\n{line}\n", name="f.jsonl", time="t")


@pytest.mark.parametrize("shape", ["%s", "[%s]", '{"a": [%s]}'])
def test_json_integers_are_not_rounded_to_suit_floats(read, shape):
    def lines(*values):
        return "".join(f'{{"x": {shape % x}, "id": {2**53 + 1}}}\n\n' for x in values)

    assert read(lines(0.5, 2**53, 1e300), name="f.jsonl")["id"].to_list() == [2**53 + 1] * 3
    with pytest.raises(DataError, match="line 3: an integer of 'x' does not fit"):
        read(lines(0.5, 2**53 + 1), name="f.jsonl")
