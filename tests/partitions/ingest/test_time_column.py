from datetime import UTC, date, datetime, time

import polars as pl
import pytest

from splaydb.engine.errors import DataError

MOMENT = datetime(2024, 1, 15, 9, 30)
SECONDS = int(MOMENT.replace(tzinfo=UTC).timestamp())


@pytest.mark.parametrize("zeros", ["", "000", "000000", "000000000", ".0", "000.0"])
def test_epoch_in_any_unit(read, notes, zeros):
    assert read(f"t,p\n{SECONDS}{zeros},1\n", time="t")["t"][0] == MOMENT.replace(tzinfo=UTC)
    assert "since 1970" in notes[0]


def test_epoch_keeps_every_digit(read):
    times = read(f"t,p\n{SECONDS}.123456789,1\n", time="t")["t"]
    assert times.to_physical()[0] == SECONDS * 10**9 + 123456789


@pytest.mark.parametrize(
    ("value", "how", "expected"),
    [
        (17, {}, 17),
        (34_200_000_000_000, {}, 34_200_000_000_000),
        (SECONDS, {"epoch": "none"}, SECONDS),
        (SECONDS, {"stored": {"t": pl.Int64()}}, SECONDS),
        (-86400, {"epoch": "s"}, datetime(1969, 12, 31, tzinfo=UTC)),
        (45306.3958333333, {"epoch": "excel"}, MOMENT),
    ],
)
def test_numbers_as_times(read, value, how, expected):
    assert read(f"t,p\n{value},1\n", time="t", **how)["t"][0] == expected


@pytest.mark.parametrize(
    ("values", "how", "message"),
    [
        ([SECONDS * 1000, SECONDS], {}, "line 3.*--epoch"),
        ([5, SECONDS], {}, "line 2.*--epoch"),
        ([2024011509], {}, "line 2.*date and an hour"),
        (["1.70531E+12"], {}, "line 2.*not a plain number"),
        ([45306.5], {}, "line 2.*--epoch"),
        ([45306], {"stored": {"t": pl.Date()}}, "line 2.*--epoch"),
        ([SECONDS * 10**9], {"epoch": "s"}, "line 2"),
    ],
)
def test_doubtful_numbers(read, values, how, message):
    with pytest.raises(DataError, match=message):
        read("t,p\n" + "".join(f"{value},1\n" for value in values), time="t", **how)


@pytest.mark.parametrize(
    ("text", "name", "how"),
    [
        ("Date,Time,p\n2024-01-15,09:30,1", "Date", {}),
        ("Date,Time,p\n2024-01-15,09:30,1", "Time", {}),
        ("Date,Time,p\n1/15/24,9:30 AM,1", "Date", {"date_format": "%m/%d/%y"}),
        ("Datum;p;Uhrzeit\n15.01.2024;1;09:30:00", "Datum", {}),
        ("trade_date,trade_time,p\n2024-01-15,09:30,1", "trade_time", {}),
        ("<DATE>,<TIME>,p\n20240115,093000,1", "<DATE>", {}),
        ("<DATE>,<TIME>,p\n20240115,93000,1", "<TIME>", {}),
        ("Date,Time,p\n01/15/2024,0930,1", "Date", {}),
        ("2024.01.15,09:30,1", "column_1", {}),
        ("a,b,p\n2024-01-15 00:00:00,09:30,1", "a", {"combine": "b"}),
        (pl.DataFrame({"date": [MOMENT.date()], "time": [MOMENT.time()], "p": [1]}), "time", {}),
    ],
)
def test_date_and_time_in_two_columns(read, text, name, how):
    frame = read(text, time=name, **how)
    assert (frame[name][0], frame.width) == (MOMENT, 2)


def test_half_a_time_is_refused(read):
    with pytest.raises(DataError, match=r"line 3, column 'time'.*--combine"):
        read("date,time\n2024-01-15,09:30\n2024-01-15,\n", time="date")


def test_columns_that_stay_apart(read, notes):
    apart = [(date(2024, 1, 15), time(9, 30))]
    assert read("date,high_at\n2024-01-15,09:30", time="date").rows() == apart
    assert "--combine" in notes[0]
    text = "date,time\n2024-01-15,09:30"
    assert read(text, time="date", combine="none").rows() == apart
    assert read(text, time="date", stored={"date": pl.Date()}).rows() == apart
    assert read("date,time\n", time="date").columns == ["date"]


@pytest.mark.parametrize(
    ("name", "how", "expected"),
    [
        ("TRADE_20240115.psv", {}, MOMENT),
        ("2024-01-15/trade.csv", {"date": "folder"}, MOMENT),
        ("trade.csv", {"date": "2024-01-15"}, MOMENT),
        ("trade.csv", {}, MOMENT.time()),
        ("20240115.csv", {"date": "none"}, MOMENT.time()),
        ("20240115.csv", {"stored": {"t": pl.Time()}}, MOMENT.time()),
    ],
)
def test_the_date_of_times_of_day(read, name, how, expected):
    assert read("t|p\n093000000000000|1\n", name=name, time="t", **how)["t"][0] == expected


def test_two_dates_in_the_name(read):
    with pytest.raises(DataError, match=r"several.*--date"):
        read("t,p\n09:30,1\n", name="20240115-20240116.csv", time="t")


@pytest.mark.parametrize("rows", [3, 20_000])
@pytest.mark.parametrize(
    ("whole", "short"),
    [
        ("20240115", "2024111"),
        ("20240115 09:30", "2024111 09:30"),
        ("202401150930", "20241110930"),
    ],
)
def test_a_packed_date_that_lacks_a_digit_is_refused(read, whole, short, rows):
    with pytest.raises(DataError, match=short):
        read("t,x\n" + f"{whole},1\n" * rows + f"{short},2\n", time="t")
