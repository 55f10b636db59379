"""A file in many parts gives what it gives in one, or an error."""

import gzip
from datetime import date

import pytest

from splaydb.engine.errors import DataError

pytestmark = pytest.mark.usefixtures("small_parts")


def late(usual, last):
    return "x\tn\n" + f"{usual}\t1\n" * 300 + f"{last}\t1\n"


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("01/02/2024", "13/02/2024", [date(2024, 2, 1), date(2024, 2, 13)]),
        ("01/02/2024", "01/13/2024", [date(2024, 1, 2), date(2024, 1, 13)]),
        ("13/02/2024", "01/03/2024", [date(2024, 2, 13), date(2024, 3, 1)]),
        ("1.234", "2,5", [1234, 2.5]),
        ("1,234", "2.5", [1234, 2.5]),
        ("1", "2.5", [1, 2.5]),
        ("1.5", "NA", [1.5, None]),
        ("NA", "2.5", [None, 2.5]),
        ("NA", "IBM", ["NA", "IBM"]),
        ("", "2024-01-02", [None, date(2024, 1, 2)]),
        ("007", "12", ["007", "12"]),
        ("x^", "y", ["x^", "y"]),
        ('"a\nb"', "c", ["a\nb", "c"]),
    ],
)
def test_the_last_row_counts(read, usual, last, expected):
    assert read(late(usual, last))["x"].to_list() == [expected[0]] * 300 + expected[1:]
    assert read.parts > 1


@pytest.mark.parametrize(
    ("usual", "last"),
    [
        ("13/02/2024", "02/13/2024"),
        ("2024-01-02 10:00Z", "2024-01-02 10:00"),
        ("2.5", "2,5"),
        ("2,5", "2.5"),
        ("12", "007"),
        ("12", "oops"),
        ("true", "maybe"),
        ("$1", "€1"),
        ("1%", "1"),
        ("1.5", "1%"),
    ],
)
def test_a_late_contradiction_names_its_line(read, monkeypatch, usual, last):
    monkeypatch.setattr("splaydb.partitions.ingest.text.BLOCK_BYTES", 1)
    with pytest.raises(DataError, match="line 5, column 'x'"):
        read("x\tn\n" + f"{usual}\t1\n" * 3 + f"{last}\t1\n")


def test_a_doubt_that_no_part_settles(read):
    with pytest.raises(DataError, match=r"line 2.*--date-format"):
        read(late("01/02/2024", "01/03/2024"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", [None, "utf-16"])
def test_lines_are_counted_across_parts(read, newline, encoding):
    def saved(last):
        text = f"Title\n\n{late(1.5, last)}\nThe end\n".replace("\n", newline)
        return gzip.compress(text.encode(encoding or "utf-8"))

    how = {"name": "f.gz", "encoding": encoding, "footer": "2"}
    assert read(saved(2), **how)["x"].sum() == 452
    with pytest.raises(DataError, match="line 304, column 'x'"):
        read(saved("oops"), **how)


def test_a_late_value_in_a_column_with_no_name(read):
    with pytest.raises(DataError, match=r"line 302.*--columns"):
        read("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n")


def ticks(times, keys="A"):
    rows = ((time, key) for key in keys for time in times)
    return "t,k,n\n" + "".join(f"{time},{key},{n}\n" for n, (time, key) in enumerate(rows))


@pytest.mark.parametrize("keys", ["A", "AB"])
def test_newest_first_arrives_from_the_bottom(read, keys):
    text, count = ticks([3] * 70 + [2] * 70 + [1], keys), 141 * len(keys)
    assert read(text, time="t", by="k")["n"].to_list() == list(range(count))[::-1]
    assert read(text, time="t", by="k", order="file")["n"].to_list() == list(range(count))


@pytest.mark.parametrize("times", [[1] * 140, [3] * 70 + [2] * 69 + [4], [1, 2] * 70])
def test_other_orders_arrive_as_written(read, times):
    assert read(ticks(times), time="t", by="k")["n"].to_list() == list(range(140))
