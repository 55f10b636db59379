import gzip
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest

from splaydb.engine.errors import DataError, NotFoundError, OptionError
from splaydb.partitions.ingest import ReadOptions

CLEAN = "date,sym,price,size\n2024-01-02,AA,1234.5,10\n2024-01-15,BB,-0.25,\n"
ROWS = [(date(2024, 1, 2), "AA", 1234.5, 10), (date(2024, 1, 15), "BB", -0.25, None)]
# Longer than any sample, with an empty line so that lines and rows differ.
LONG = "t,price,size\n\n" + "2024-01-02 09:30:00.000,1.5,7\n" * 3000


def lines(*values):
    return "x\tn\n" + "".join(f"{value}\t1\n" for value in values)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("10\n", "10,\n"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace(",\n", "\n"),
        CLEAN.replace(",\n", ",#N/A\n"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
        CLEAN.replace("2024-01-02", "1/2/2024").replace("2024-01-15", "1/15/2024"),
        CLEAN.replace("2024-01-02", "02.01.2024").replace("2024-01-15", "15.01.2024"),
        CLEAN.replace("2024-01-02", "2-Jan-2024").replace("2024-01-15", '"January 15, 2024"'),
        CLEAN.replace("-01-", "01"),
        "\ufeff" + CLEAN,
        "Prices, as exported\nAs of,2024-02-01,,\n\n" + CLEAN,
    ],
)
@pytest.mark.parametrize("named", [{"time": "DATE", "by": "Sym"}, {"time": "date"}])
def test_saved_differently(read, text, named):
    frame = read(text, **named)
    assert frame.columns == ["date", "sym", "price", "size"]
    assert frame.dtypes == [pl.Date, pl.String, pl.Float64, pl.Int64]
    assert frame.rows() == ROWS


def test_title_is_skipped_with_no_column_named(read):
    assert read("Prices,,,\nAs of,today\n" + CLEAN).rows() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(read, encoding):
    content = lines("größe").encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert read(gzip.compress(content), name="f.gz", encoding=encoding)["x"][0] == "größe"


def test_keys_are_as_written(read):
    frame = read(lines("NA", "null", "007", "brk.b", '""', ""), by="x")
    assert frame["x"].to_list() == ["NA", "null", "007", "brk.b", "", None]
    assert read(lines("7203"), by="x")["x"][0] == "7203"
    assert read(lines("7203"), stored={"X": pl.String()})["x"][0] == "7203"
    assert read(lines("7203"), text_columns="n, x").row(0) == ("7203", "1")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["12345E101", "594918104"], ["12345E101", "594918104"]),
        (["9007199254740993", "NA"], [9007199254740993, None]),
        (["99999999999999999999", "1"], ["99999999999999999999", "1"]),
        (["1.5", ".", "NaN", "null", "1e-05", "inf"], [1.5, None, None, None, 1e-5, np.inf]),
        (["$15", "-$2", "$-3"], [15.0, -2.0, -3.0]),
        (["1 234,5 €", "2,25 €"], [1234.5, 2.25]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["113.74M", "950", "1.1K", "2B", "-"], [113740000.0, 950.0, 1100.0, 2e9, None]),
        (["1,5 Mio.", "2,25 Mrd."], [1.5e6, 2.25e9]),
        (["1.5万", "2亿"], [15000.0, 2e8]),
        (["0.24%", "-7 %", "0", "(1.1%)"], [0.0024, -0.07, 0.0, -0.011]),
        (["R$ 1.234,50", "R$ 2,00"], [1234.5, 2.0]),
        (["1M", "3M", "6M", "1Y"], ["1M", "3M", "6M", "1Y"]),
        (["7203.T", "6758.T"], ["7203.T", "6758.T"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["NA", "NA"], ["NA", "NA"]),
        (["-", "N/A"], [None, None]),
        (["", "2024-01-02", "n/a"], [None, date(2024, 1, 2), None]),
    ],
)
def test_values(read, values, expected):
    assert repr(read(lines(*values))["x"].to_list()) == repr(expected)


def test_empty_columns(read):
    assert read(lines("", '""'))["x"].dtype == pl.Null
    assert read(lines("NA"), stored={"x": pl.Float64()})["x"].dtype == pl.Null
    assert read("x,n\n", time="x", stored={"x": pl.Date()}).schema == {"x": pl.Date, "n": pl.Null}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2024-01-02T10:00:00Z", "2024-01-02 05:00-05:00"], datetime(2024, 1, 2, 10, tzinfo=UTC)),
        (["1/13/2024 1:05 PM", "01/13/2024 13:05:00.0"], datetime(2024, 1, 13, 13, 5)),
        (["2024-01-02", "2024-01-02 00:00:00"], datetime(2024, 1, 2)),
        (["9999-12-31 00:00:00"], datetime(9999, 12, 31)),
        (["09:30:00.250", "9:30:00.25"], time(9, 30, 0, 250000)),
        (["20240102 093000", "20240102 09:30:00"], datetime(2024, 1, 2, 9, 30)),
        (["20240102093000"], datetime(2024, 1, 2, 9, 30)),
        (["202401020930"], datetime(2024, 1, 2, 9, 30)),
        (["20240102 093000250"], datetime(2024, 1, 2, 9, 30, 0, 250000)),
        (["15.01.2024 11:00:00.000 GMT+0100"], datetime(2024, 1, 15, 10, tzinfo=UTC)),
        (["2024年3月5日", "2024년 03월 05일", "2024. 3. 5."], date(2024, 3, 5)),
        (["5. Mär 2024", "5 mars 2024", "5 de marzo de 2024"], date(2024, 3, 5)),
        (["Tuesday, March 5, 2024", "Mar 05, 2024"], date(2024, 3, 5)),
        (["2024-03"], date(2024, 3, 1)),
        (["0D09:30:00.000000000"], time(9, 30)),
        (["093000250"], time(9, 30, 0, 250000)),
    ],
)
def test_times(read, values, expected):
    assert read(lines(*values), time="x")["x"].to_list() == [expected] * len(values)


@pytest.mark.parametrize("last", ["2025-06-30T23:59:59.999999999", "1999-01-01T00:00:00.0000001"])
def test_nanoseconds_far_down(read, last):
    times = read(f"{LONG}{last},1,1\n", time="t", order="file")["t"].to_numpy()
    assert times[0] == np.datetime64("2024-01-02T09:30")
    assert times[-1] == np.datetime64(last)


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        (lines("01/02/2024"), {"date_format": "%d/%m/%Y"}, date(2024, 2, 1)),
        (lines("01/02/2024 10:00"), {"date_format": "%m/%d/%Y"}, datetime(2024, 1, 2, 10)),
        (lines("1/13/11"), {"date_format": "%m/%d/%y"}, date(2011, 1, 13)),
        (lines("1,234"), {"decimal": ","}, 1.234),
        ("x;n\n1.234;1\n", {"decimal": ","}, 1234),
        (lines("halted", "1", "2"), {"missing": "halted"}, None),
        (lines("A", "1", "2"), {"text_columns": "x"}, "A"),
        (lines("A", "2024-01-02", "2024-01-03"), {"text_columns": "x"}, "A"),
    ],
)
def test_doubt_names_the_option_that_settles_it(read, text, option, expected):
    flag = "--" + next(iter(option)).replace("_", "-")
    with pytest.raises(DataError, match=f"f.csv, line 2, column 'x'.*{flag}"):
        read(text)
    assert read(text, **option)["x"][0] == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-01-02 09:30:00.000,oops,7", "column 'price': 'oops'"),
        ("2024-01-02 09:30:00.000,1.5,7x", "column 'size': '7x'"),
        ('2024-01-02 09:30:00.000,"1,5",7', "column 'price'.*--decimal"),
        ("2024-01-02 09:30:00.000,9007199254740993,7", "column 'price'.*exactly"),
        ("2024-02-30 09:30:00.000,1.5,7", "column 't'"),
        ("24-01-02 09:30:00.000,1.5,7", "column 't'"),
        ("01/02/2024 09:30:00.000,1.5,7", "column 't'"),
        ("2024-01-02 09:30:00.000Z,1.5,7", "column 't'"),
        ("9999-01-02 09:30:00.123456789,1.5,7", "column 't'"),
        (",1.5,7", "column 't': an empty value"),
        ("2024-01-02 09:30:00.000,1.5,7,8", "4 fields"),
        ('2024-01-02 09:30:00.000,"1.5,7', "quote"),
    ],
)
def test_fault_far_down(read, row, message):
    with pytest.raises(DataError, match=f"f.csv, line 3003.*{message}"):
        read(f"{LONG}{row}\n2024-01-02 09:30:00.000,1.5,7\n", time="t")


@pytest.mark.parametrize(
    ("cells", "expected"), [("NaN,7.5", (None, 7.5)), ("NA,007", (None, "007"))]
)
def test_other_type_far_down(read, cells, expected):
    assert read(f"{LONG}2024-01-03,{cells}\n").row(-1)[1:] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", "\n", "is empty"),
        ("f.csv", bytes(range(256)), "not Parquet, Arrow or UTF-8"),
        ("f.csv", bytes(100), "NUL"),
        ("f.csv", "a,a\n1,2\n", "two columns are named 'a'"),
        ("f.csv", "^a$,b\n1,2\n", "rename column"),
        ("f.csv", lines("1%", "2"), "line 3.*percentages"),
        ("f.csv", 'a,b\n"x\ny",1\nz,2\nw,q\n', "line 5, column 'b'"),
        ("f.csv", lines("$1", "€2"), "line 3.*currency"),
        ("f.csv", lines("13/1/2024", "1/13/2024"), "line 3"),
        ("f.csv.gz", gzip.compress(LONG.encode(), mtime=0)[:-20], "cannot be read"),
        ("f.parquet", b"PAR1 and no more than that", "cannot be read"),
    ],
)
def test_bad_file(read, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read(content, name=name)


@pytest.mark.parametrize("content", [CLEAN, pl.DataFrame({"date": [1]})])
@pytest.mark.parametrize("role", ["time", "by"])
def test_unknown_column(read, content, role):
    with pytest.raises(NotFoundError, match=r"f\.csv has no column 'dat'\. Did you mean 'date'"):
        read(content, **{role: "dat"})


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": ";"},
        {"separator": "||"},
        {"encoding": "rot13"},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%F %T %Z"},
        {"missing": 0},
        {"epoch": "days"},
        {"header": "0"},
        {"date": "2024-02-30"},
        {"key_from_name": "("},
    ],
)
def test_bad_option(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        ReadOptions(**option)


@pytest.mark.parametrize("rows", [15, 1500])
def test_the_decimal_mark_does_not_depend_on_the_files_length(read, rows):
    assert read("a\tb\n" + "1.234\t5\n" * rows + "2.345\t2,5\n").row(-1) == (2345, 2.5)


def test_no_row_of_a_file_of_text_is_taken_for_its_header(read):
    rows = "A,Alpha,x\nB,Beta,y\nC,Gamma,z\n"
    assert read(f"sym,name,\n{rows}")["sym"].to_list() == ["A", "B", "C"]
    with pytest.raises(DataError, match="line 2: 3 fields"):
        read(f"sym,name\n{rows}")


def test_pythons_fraction_of_a_second(read):
    text = "t,n\n2024-01-02 10:00:00.123456,1\n2024-01-02 10:00:00.5,2\n"
    times = read(text, time="t", date_format="%Y-%m-%d %H:%M:%S.%f")["t"]
    assert times.dt.microsecond().to_list() == [123456, 500000]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("rows", [1, 200])
def test_a_point_is_in_doubt_beside_german_dates(read, separator, rows):
    text = ("Datum,Kurs\n" + "17.08.2023,34.848\n" * rows).replace(",", separator)
    with pytest.raises(DataError, match=r"line 2.*decimal"):
        read(text, time="Datum")
    assert read(text, time="Datum", decimal=",")["Kurs"][0] == 34848


def test_a_download_that_was_cut_off_is_refused(read):
    text = "date,open,close,volume\n2024-01-02,99.5,100.5,7\n2024-01-03,100.5,10"
    with pytest.raises(DataError, match="cut short"):
        read(text, time="date")
    assert read(text, time="date", footer="1").height == 1


def test_a_number_that_marks_missing_values_may_be_spelled_otherwise(read):
    assert read("x\n1.5\n-999.0\n-999\n", missing="-999")["x"].to_list() == [1.5, None, None]


def test_numbers_that_a_stored_column_keeps_as_text_are_noted(read, notes):
    assert read("x\n1.5\n", stored={"x": pl.String()})["x"].to_list() == ["1.5"]
    assert notes == ["Numbers in 'x' stay text, as the table has it."]
