"""Small corpora with planted structure."""

import numpy as np
import polars as pl


def topical(documents=300, topics=4, length=30, seed=0):
    """A document mostly draws from its topic's twelve words, such as t2w7."""
    rng = np.random.default_rng(seed)
    topic = rng.integers(topics, size=documents)

    def text(own):
        size = rng.integers(length // 2, length)
        drawn = np.where(rng.random(size) < 0.85, own, rng.integers(topics, size=size))
        return " ".join(f"t{t}w{min(rng.geometric(0.2), 12)}" for t in drawn)

    return pl.DataFrame({"id": range(documents), "topic": topic, "text": list(map(text, topic))})


def capitals(sentences=6000, countries=8, seed=0):
    """City and land number i share the words of their place, and differ by those of their kind."""
    rng = np.random.default_rng(seed)

    def sentence():
        kind, i = rng.choice(["city", "land"]), rng.integers(countries)
        around = [f"{x}_{rng.integers(6)}" for x in (f"of{kind}", f"in{i}") for _ in range(2)]
        rng.shuffle(around)
        return [*around[:2], f"{kind}{i}", *around[2:]]

    return pl.Series([sentence() for _ in range(sentences)])


def messages(data):
    lines = (data / "ml/sms_spam/SMSSpamCollection").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t", 1) for line in lines]
    return pl.DataFrame(rows, ["label", "text"], orient="row").with_row_index("id")
