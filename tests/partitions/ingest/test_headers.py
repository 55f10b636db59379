from datetime import date

import pytest

from splaydb.engine.errors import DataError, NotFoundError, OptionError

BARE = "2024-01-02,1.5\n2024-01-03,2.5\n"
ROWS = [(date(2024, 1, 2), 1.5), (date(2024, 1, 3), 2.5)]


def test_no_header(read, notes):
    frame = read(BARE, time="column_1")
    assert (frame.columns, frame.rows()) == (["column_1", "column_2"], ROWS)
    assert notes == ["The file has no header."]
    with pytest.raises(NotFoundError, match="--columns"):
        read(BARE, time="date")


@pytest.mark.parametrize("above", ["", "\ufeff", "a,b\n", "t,p\n", "A title\n", "A title\na,b\n"])
def test_columns_are_named_with_or_without_a_header(read, above):
    frame = read(above + BARE, time="t", columns="t, p")
    assert (frame.columns, frame.rows()) == (["t", "p"], ROWS)


def test_named_columns_never_cost_a_row(read):
    assert read("A,x\nB,y\n", columns="s,n")["s"].to_list() == ["A", "B"]
    with pytest.raises(DataError, match="line 1, column 'p'"):
        read("2024-01-01,oops\n" + BARE, columns="t,p")
    for columns in ("t", "t,p,q"):
        with pytest.raises(DataError, match="columns than"):
            read(BARE, columns=columns)


def test_header_and_footer_by_option(read):
    assert read("x\n1,2\n3,4\n", header="2").to_dicts() == [{"1": 3, "2": 4}]
    assert read("a,b\nc,d\n", header="none").height == 2
    assert read(f"t,p\n{BARE}\nTotal,4\n\n", time="t", footer="1").rows() == ROWS


def test_a_total_is_not_dropped_unasked(read):
    with pytest.raises(DataError, match=r"line 4.*--footer"):
        read(f"t,p\n{BARE}Total,4\n", time="t")


@pytest.mark.parametrize("rows", ["A,1.5\nB,\n", ",NA\nB,2.5\n", ",1.5\nB,\n"])
def test_rows_with_gaps_are_no_stacked_header(read, rows):
    assert read("sym,close\n" + rows).shape == (2, 2)


def test_the_end_record_of_taq(read):
    text = "Time|Symbol|Price\n093000000000001|A|1.5\nEND|20240102|1\n"
    assert read(text, time="Time").height == 1


@pytest.mark.parametrize(
    "text",
    [
        "Price,Close,Close,Volume,Volume\nTicker,A,B,A,B\nDate,,,,\n{},1.5,,10,\n{},2.5,3.5,20,30\n",
        ",Close,Close,Volume,Volume\n,A,B,A,B\nDate,,,,\n{},1.5,,10,\n{},2.5,3.5,20,30\n",
        "Date,Close,Close,Volume,Volume\n,A,B,A,B\n{},1.5,,10,\n{},2.5,3.5,20,30\n",
        "Ticker,A,A,B,B\nPrice,Close,Volume,Close,Volume\nDate,,,,\n{},1.5,10,,\n{},2.5,20,3.5,30\n",
    ],
)
@pytest.mark.parametrize("by", [None, "sym"])
def test_yfinance(read, text, by):
    days = date(2024, 1, 2), date(2024, 1, 3)
    frame = read(text.format(*days), time="date", by=by)
    assert frame.columns == ["Date", by or "Ticker", "Close", "Volume"]
    rows = [(days[0], "A", 1.5, 10), (days[1], "A", 2.5, 20), (days[1], "B", 3.5, 30)]
    assert frame.rows() == rows


@pytest.mark.parametrize(
    ("name", "how", "key"),
    [
        ("BRK.B.csv", "stem", "BRK.B"),
        ("007/f.csv", "folder", "007"),
        ("ADABTC-1m.csv", "^([A-Z]+)-", "ADABTC"),
    ],
)
def test_key_from_the_name(read, name, how, key):
    frame = read("t,p\n" + BARE, name=name, time="t", by="sym", key_from_name=how)
    assert frame.row(0, named=True) == {"t": ROWS[0][0], "sym": key, "p": 1.5}


def test_key_from_the_name_is_never_assumed(read):
    with pytest.raises(NotFoundError, match="--key-from-name"):
        read("t,p\n" + BARE, by="sym")
    with pytest.raises(DataError, match="does not match"):
        read("t,p\n" + BARE, by="sym", key_from_name=r"\d")
    with pytest.raises(DataError, match="its own column"):
        read("t,p\n" + BARE, by="p", key_from_name="stem")
    with pytest.raises(OptionError, match="needs by"):
        read("t,p\n" + BARE, key_from_name="stem")


def test_notes(read, notes):
    read("Kurse\nt;v\n15.01.2024;1,2M\n12.01.2024;3,5M\n", time="t")
    for words in ("semicolons", "1 title row", "day first", "comma", "Suffixes", "newest first"):
        assert sum(words in note for note in notes) == 1
    notes.clear()
    read("t,p\n" + BARE, time="t")
    assert not notes
