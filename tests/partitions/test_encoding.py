"""The short cuts of writing give what Arrow and Polars would."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from splaydb.partitions import sorting
from splaydb.partitions.encoding import decode_sound, encode
from splaydb.partitions.files import file_array

TYPES = [pl.Int8, pl.UInt16, pl.Float32, pl.Float64, pl.Date, pl.Time, pl.Decimal(9, 2)]
TYPES += [pl.Datetime("ns", "Asia/Tokyo"), pl.Datetime("us"), pl.Boolean, pl.String]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_short_columns_are_arrow_files(dtype):
    numbers = pl.Series(np.random.default_rng(0).integers(0, 100, 200))
    for whole in (numbers, numbers.clone().scatter([3, 150], None)):
        whole = file_array(whole.cast(dtype))
        for start, rows in [(0, 1), (1, 1), (0, 7), (9, 7), (2, 64), (70, 64), (0, 200), (0, 0)]:
            content, record = encode("größe", array := whole.slice(start, rows))
            assert record.size == content.size
            assert pa.ipc.open_file(content).read_all().equals(pa.table([array], ["größe"]))
            assert pl.read_ipc(content.to_pybytes())["größe"].equals(pl.Series(array))
            assert all(decode_sound(content.to_pybytes()).equals(array) for _ in range(2))


def test_a_known_head_without_its_values_is_refused():
    content = encode("x", pa.array(range(500)))[0].to_pybytes()
    decode_sound(content)
    for size in (0, 10, 100, 1000):
        with pytest.raises(pa.ArrowException):
            decode_sound(content[:size])


@pytest.mark.parametrize(("hashed", "compiled"), [(10**9, 10**9), (1, 10**9), (1, 1)])
def test_keys_are_put_in_the_same_order_at_any_size(monkeypatch, hashed, compiled):
    monkeypatch.setattr(sorting, "_ROWS_WORTH_HASHING", hashed)
    monkeypatch.setattr(sorting, "_KEYS_WORTH_A_KERNEL", compiled)
    texts = ["", "a", "B", "\0", "é", "\uffff", "😀", "long " * 9, "long " * 9 + "er", None]
    choices = [pl.Series(texts), pl.Series(texts[:-1]), pl.Series([None]), pl.Series([-9, 10, 2])]
    choices += [pl.Series([2**64 - 1, None, 7, 10], dtype=pl.UInt64)]
    for values in choices:
        keys = values[np.random.default_rng(0).integers(0, len(values), 300)]
        order, distinct, bounds, _ = sorting.ordering_of(keys, None, len(keys))
        rows = pl.DataFrame({"key": keys.cast(distinct.dtype)}).with_row_index()
        found = pl.DataFrame({"key": distinct[np.arange(len(distinct)).repeat(np.diff(bounds))]})
        expected = rows.sort("key", "index", nulls_last=True)
        assert_frame_equal(rows if order is None else rows[order], expected)
        assert_frame_equal(found, expected.drop("index"))
        assert len(distinct) == len(values)
