import unicodedata
from itertools import groupby

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splaydb
from splaydb.ml import huffman_codes, ngrams, tokens

CASES = {
    "Ça va, NAÏVE café?": ["ça", "va", "naïve", "café"],
    "cafe\u0301 caf\u00e9": ["caf\u00e9", "caf\u00e9"],
    "Привет, мир_2!": ["привет", "мир_2"],
    "नमस्ते दुनिया।": ["नमस्ते", "दुनिया"],
    "مَرْحَبًا بالعالم": ["مَرْحَبًا", "بالعالم"],
    "東京タワーへiPhoneで": ["東", "京", "タワー", "へ", "iphone", "で"],
    "안녕 세상": ["안녕", "세상"],
    "กินปลา": ["กิ", "น", "ป", "ล", "า"],
    "\uff21\uff22 \ufb01n 𠮷": ["ab", "fin", "𠮷"],
    "ok❤️ 🙂\x00a": ["ok", "a"],
    "": [],
    None: None,
}


def test_tokens_of_many_scripts_are_the_same_in_python_and_sql(db):
    assert tokens(list(CASES)).to_list() == list(CASES.values())
    db.write("t", {"i": list(range(len(CASES))), "text": list(CASES)})
    found = db.sql("SELECT tokens(text) FROM t ORDER BY i").to_series()
    assert found.to_list() == list(CASES.values())


@given(st.lists(st.text("aZé_9Жक ,.\n€🙂", max_size=30), max_size=5))
def test_tokens_are_runs_of_letters_and_digits(texts):
    def naive(text):
        runs = groupby(text, lambda c: c == "_" or unicodedata.category(c)[0] in "LN")
        return ["".join(run).lower() for is_word, run in runs if is_word]

    assert tokens(texts).to_list() == list(map(naive, texts))


def test_the_options_of_tokens():
    text = "The Élan of दुनिया a"
    assert tokens(text, strip_accents=True) == ["the", "elan", "of", "दुनिया", "a"]
    assert tokens(text, lowercase=False, min_length=3) == ["The", "Élan", "दुनिया"]
    assert tokens(text, stop_words=["THE", "of"]) == ["élan", "दुनिया", "a"]


def test_ngrams_stay_within_a_row(db):
    assert ngrams(["A b c", "d", None, "e f"]).to_list() == [["a b", "b c"], [], None, ["e f"]]
    found = db.sql(
        "SELECT ngrams([7, NULL, 8, 9], n := 3) a, ngrams(tokens('東京都')) b, ngrams(NULL) c"
    )
    assert found.row(0) == (["7 8 9"], ["東 京", "京 都"], None)


def test_a_long_column_is_cut_in_shares():
    texts = pl.Series([None if i % 7 == 0 else f"w{i % 50} x{i}" for i in range(9000)])
    assert tokens(texts).to_list() == texts.str.split(" ").to_list()
    assert ngrams(texts.str.split(" "), n=1).to_list() == texts.str.split(" ").to_list()


def test_what_is_not_text_is_refused(db):
    with pytest.raises(splaydb.DataError, match="takes text"):
        db.sql("SELECT tokens(1)")
    with pytest.raises(splaydb.DataError, match="text, or lists"):
        ngrams([1, 2])


def test_the_published_huffman_codes(db):
    expected = {"a": "100", "b": "101", "c": "00", "d": "01", "e": "11"}
    found = huffman_codes(list("ebcda"), [10, 5, 6, 8, 4])
    assert dict(found.select("word", "code").iter_rows()) == expected
    db.write("t", {"w": list("a" * 4 + "b" * 5 + "c" * 6 + "d" * 8 + "e" * 10)})
    assert db.sql("SELECT unnest(huffman_codes(w), recursive := true) FROM t").equals(found)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=20))
def test_huffman_codes_are_the_shortest_prefix_code(counts):
    codes = huffman_codes(list(range(len(counts))), counts)["code"].to_list()
    assert not any(a.startswith(b) for i, a in enumerate(codes) for b in codes[:i] + codes[i + 1 :])
    left, cost = sorted(counts), 0
    while len(left) > 1:
        cost, left = cost + left[0] + left[1], sorted([left[0] + left[1], *left[2:]])
    assert sum(count * len(code) for count, code in zip(counts, codes, strict=True)) == cost


WORDS = st.none() | st.sampled_from(["", "a", "É", "twelve bytes", "thirteen byte", "long" * 9])


@given(st.lists(st.none() | st.lists(WORDS, max_size=5), max_size=6), st.integers(1, 3))
def test_ngrams_join_the_tokens_of_any_slice(rows, n):
    def naive(row):
        row = [word for word in row if word is not None]
        return [" ".join(row[i : i + n]) for i in range(len(row) - n + 1)]

    column = pl.Series([["before"], *rows, ["after"]], dtype=pl.List(pl.String))[1:-1]
    assert ngrams(column, n=n).to_list() == [row and naive(row) for row in rows]


def test_a_null_list_may_hide_tokens():
    lists = pl.Series([["a", "b"], ["c", "d"], ["e", "f"]])
    column = pl.select(pl.when(pl.Series([True, False, True])).then(lists)).to_series()
    assert ngrams(column).to_list() == [["a b"], None, ["e f"]]
    assert splaydb.ml.Tfidf().fit(column).term_names().to_list() == list("abef")


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
def test_a_null_list_from_arrow_may_hide_tokens(kind):
    elements, mask = pa.array(range(6)).cast(kind), pa.array([False, True, False])
    lists = pa.LargeListArray.from_arrays([0, 2, 4, 6], elements, mask=mask)
    assert ngrams(lists).to_list() == [["0 1"], None, ["4 5"]]


def test_one_letter_beyond_ascii_changes_no_other_text():
    texts = ["The QUICK\u2014a_Rather_Long_Word, 42"] * 5000
    expected = [["the", "quick", "a_rather_long_word", "42"]] * 5000
    assert tokens(texts).to_list() == expected
    assert tokens([*texts, "Élan"]).to_list() == [*expected, ["élan"]]
