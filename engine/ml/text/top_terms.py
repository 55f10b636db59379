"""What document clusters and topics share: a weight for each term in each of them."""

from typing import Any

import numpy as np
import polars as pl

from ...arrays import read_only
from ...documents import Documents
from ...jit import kernel
from ...memory import address_of
from ..estimator import Arrays
from ..methods import model_method
from ..neighbours import heaps
from .terms import Counter, TermModel
from .tokens import Count

_SHOWN_TERMS = 10


class Themes(TermModel):
    """Its arrays have `weights`, with a row for each term and a column for each topic."""

    def learn(self, documents: Documents) -> tuple[Arrays, int] | None:
        spelled = self.spelling.applied(documents).in_content_order()
        if (arrays := self.learn_terms(spelled, int(documents.is_present.sum()))) is None:
            return None
        counts = Counter(arrays)(spelled)
        learned = self.learn_themes(counts[np.flatnonzero(np.diff(counts.indptr))], arrays)
        return None if learned is None else (arrays | learned[0], learned[1])

    def learn_themes(self, counts: Any, terms: Arrays) -> tuple[Arrays, int] | None:
        """As `learn`, from a CSR matrix in which no row is empty."""
        raise NotImplementedError

    def headings(self) -> list[str]:
        raise NotImplementedError

    @property
    def weights(self) -> np.ndarray:
        """As kernels take them."""
        return self.derived(_weights)

    @model_method("top_terms", [{"topic": np.int32, "rank": int, "term": str, "weight": float}])
    def top_terms(self, *, n: Count = 10) -> pl.DataFrame:
        """The `n` heaviest terms of each cluster of documents or topic, which count from 0.

        Example:
            SELECT unnest(top_terms(fit_plsa([sym, dayname(date)], topics := 2)), recursive := true)
            FROM daily
        """
        weights = read_only(np.ascontiguousarray(self.fitted.arrays["weights"]))
        best = np.empty((weights.shape[1], min(n, len(weights)), heaps.ENTRY))
        _find_heaviest(weights, best)
        topics, ranks = np.nonzero(best[:, :, heaps.KEY] < 0)
        terms = best[topics, ranks, heaps.VALUE].astype(np.int64)
        named = {"topic": topics.astype(np.int32), "rank": ranks + 1}
        named |= {"term": self.term_names(terms), "weight": weights[terms, topics]}
        return pl.DataFrame([pl.Series(name, column) for name, column in named.items()])

    def details(self) -> list[str]:
        top = self.top_terms(n=_SHOWN_TERMS)
        return [
            f"{topic} ({heading}): {', '.join(top.filter(topic=topic)['term'])}"
            for topic, heading in enumerate(self.headings())
        ]


@kernel
def _find_heaviest(weights: np.ndarray, out: np.ndarray) -> None:
    """A sorted heap for each topic, of its weights above 0. Of equal ones, the first wins."""
    topics, size, _ = out.shape
    step, bounds = 8 * heaps.ENTRY * size, np.zeros(topics)
    heaps.clear(address_of(out), topics * size)
    for term in range(len(weights)):
        for topic in range(topics):
            if weights[term, topic] > bounds[topic]:
                heap = address_of(out) + step * topic
                heaps.offer(heap, size, -weights[term, topic], float(term), float(term))
                bounds[topic] = max(-heaps.highest(heap), 0.0)
    for topic in range(topics):
        heaps.sort(address_of(out) + step * topic, size)


def _weights(model: Themes) -> np.ndarray:
    return model.fitted.arrays["weights"].copy()
