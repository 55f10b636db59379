from unittest import mock

import numpy as np
import pytest
from texts import capitals, topical

import splaydb
from splaydb.engine.ml.text import word_training
from splaydb.ml import Word2Vec

SENTENCES = capitals()
SMALL = {"dimensions": 20, "subsample": 0}


@pytest.fixture(scope="module")
def model():
    return Word2Vec(**SMALL).fit(SENTENCES)


@pytest.mark.parametrize("loss", ["negative_sampling", "hierarchical_softmax"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"context": "mean"},
        {"method": "skip_gram"},
        {"method": "skip_gram", "repeatable": False, "sampling_power": 1, "negatives": 8},
    ],
)
def test_it_finds_planted_analogies(loss, options):
    model = Word2Vec(loss=loss, **SMALL, **options).fit(SENTENCES)

    def answer(i, j):
        found = model.analogy(f"city{i}", f"land{i}", f"land{j}", k=100)["word"]
        return next(word for word in found if "_" not in word)

    assert np.mean([answer(i, (i + 1) % 8) == f"city{(i + 1) % 8}" for i in range(8)]) >= 7 / 8
    assert all(word.startswith("ofcity") for word in model.nearest_words("ofcity_0", k=4)["word"])


@pytest.mark.parametrize(
    ("loss", "texts"), [("negative_sampling", 600), ("hierarchical_softmax", 300)]
)
def test_skip_gram_finds_topics_in_one_epoch_of_little_text(loss, texts):
    model = Word2Vec(method="skip_gram", loss=loss, dimensions=20, iterations=1)
    model.fit(topical(texts, topics=20)["text"])
    pairs = [(word, model.nearest_words(word, k=1)["word"][0]) for word in model.words_]
    assert np.mean([a.split("w")[0] == b.split("w")[0] for a, b in pairs]) > 0.9


def test_nearest_words_are_those_of_highest_cosine(model):
    units = model.vectors_ / np.linalg.norm(model.vectors_, axis=1, keepdims=True)
    cosines = units @ units[model.words_.index_of("city3")]
    order = np.argsort(-cosines)[1:]
    found = model.nearest_words("city3", k=1000)
    assert found["word"].to_list() == model.words_[order].to_list()
    np.testing.assert_allclose(found["similarity"], cosines[order], atol=1e-5)
    with pytest.raises(splaydb.DataError, match="no vector for 'paris'"):
        model.nearest_words("paris")


def test_only_the_seed_changes_a_fit(model):
    again = Word2Vec(**SMALL).fit(SENTENCES.reverse().list.join(" ").str.to_uppercase())
    assert np.array_equal(again.vectors_, model.vectors_)
    assert np.array_equal(again.word_vector("CITY1"), model.word_vector("city1"))
    assert not np.array_equal(Word2Vec(**SMALL, seed=1).fit(SENTENCES).vectors_, model.vectors_)


def test_windows_stay_within_sentences():
    alone = [["alone"]] * 500
    models = [Word2Vec(**SMALL, iterations=n).fit([["a", "b"]] * 500 + alone) for n in (1, 2)]
    assert np.array_equal(*(x.word_vector("alone") for x in models))
    assert not np.array_equal(*(x.word_vector("a") for x in models))


def shares_drawn(table):
    stays = table[:, 0] / 2**31
    return (stays + np.bincount(table[:, 1], 1 - stays, len(table))) / len(table)


@pytest.mark.parametrize("seed", range(20))
def test_the_alias_table_draws_each_word_by_its_chance(seed):
    chances = np.random.default_rng(seed).integers(1, 6, 1 + 3 * seed) ** 3.0
    table = np.zeros((len(chances), 2), np.int32)
    word_training.alias_table(chances / chances.mean(), table)
    np.testing.assert_allclose(shares_drawn(table), chances / chances.sum(), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "odds"),
    [({}, [27, 8, 1]), ({"sampling_power": 1}, [81, 16, 1]), ({"sampling_power": 0}, [1, 1, 1])],
)
def test_negatives_are_drawn_by_a_power_of_their_counts(options, odds):
    with mock.patch.object(word_training, "train") as train:
        Word2Vec(min_count=1, **options).fit([["a"] * 16 + ["b"] * 81 + ["c"]])
    corpus = train.call_args.args[0]
    assert np.bincount(corpus.codes).tolist() == [81, 16, 1]
    np.testing.assert_allclose(shares_drawn(corpus.aliases), np.divide(odds, sum(odds)), atol=1e-9)


def test_bad_fits_say_why():
    with pytest.raises(splaydb.DataError, match="min_count"):
        Word2Vec().fit(["too few words"])
    with pytest.raises(splaydb.DataError, match="diverged"):
        Word2Vec(learning_rate=50, **SMALL).fit(SENTENCES)
    with pytest.raises(splaydb.DataError, match=r"GiB.*min_count"):
        Word2Vec(dimensions=10_000, min_count=1).fit(np.arange(3_000_000).reshape(-1, 100))


def test_a_column_of_words_gives_a_matrix(model):
    found = model.word_vector(["city1", "paris", None, "land2"])
    assert np.array_equal(found[[0, 3]], [model.word_vector(x) for x in ("city1", "land2")])
    assert np.isnan(found[1:3]).all()


def test_baskets_that_repeat_are_not_learned_one_after_another():
    rng = np.random.default_rng(0)
    baskets = rng.integers(0, 4, (40_000, 2)) + 4 * rng.integers(0, 3, (40_000, 1))
    model = Word2Vec(loss="hierarchical_softmax", **SMALL).fit(baskets)
    units = model.vectors_ / np.linalg.norm(model.vectors_, axis=1, keepdims=True)
    topics = np.asarray(model.words_).astype(int) // 4
    assert (units @ units.T)[topics[:, None] == topics].min() > 0.9
