"""Generated text whose words have planted meanings, by which word vectors can be scored."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

WORDS, SENTENCE = 50_000, 20
# Word number w has the topic w % TOPICS and the role w // TOPICS % ROLES.
TOPICS, ROLES = 200, 10
_ON_TOPIC, _ON_ROLE = 0.35, 0.25
_ASKED = 1000


@cache
def sentences(tokens: int) -> pl.Series:
    """Zipf's law within a sentence's topic, within its role, and over all the words."""
    rng, shape = np.random.default_rng(0), (tokens // SENTENCE, SENTENCE)

    def zipf(size: int) -> np.ndarray:
        return ((size + 1.0) ** rng.random(shape)).astype(np.int32) - 1

    topic, role = (rng.integers(size, size=(shape[0], 1)) for size in (TOPICS, ROLES))
    of_topic, place = topic + TOPICS * zipf(WORDS // TOPICS), zipf(WORDS // ROLES)
    of_role = place % TOPICS + TOPICS * (role + ROLES * (place // TOPICS))
    draw = rng.random(shape)
    words = np.select(
        [draw < _ON_TOPIC, draw < _ON_TOPIC + _ON_ROLE], [of_topic, of_role], zipf(WORDS)
    )
    names = pl.Series([f"w{word}" for word in range(WORDS)])
    return names.gather(words.ravel()).reshape(shape).arr.to_list().alias("words")


def quality(words: Any, vectors: np.ndarray, among: int) -> float:
    """The share of a word's ten nearest that have its topic, over the `among` first words."""
    numbers = np.array([int(word[1:]) for word in words])
    order = np.argsort(numbers)[: np.count_nonzero(numbers < among)]
    topics, units = numbers[order] % TOPICS, vectors[order]
    units = units / np.linalg.norm(units, axis=1, keepdims=True)
    asked = np.linspace(0, len(units) - 1, _ASKED).astype(int)
    gaps = -units[asked] @ units.T
    gaps[np.arange(_ASKED), asked] = np.inf
    return float((topics[gaps.argpartition(10, axis=1)[:, :10]] == topics[asked, None]).mean())
