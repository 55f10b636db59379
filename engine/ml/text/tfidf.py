"""TF-IDF: documents as sparse vectors."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
import pyarrow as pa

from ...documents import Documents
from ...errors import OptionError
from ...jit import kernel
from ...options import Between
from ...parallel import over_groups
from ...sparse_vectors import as_lists
from ..estimator import Arrays
from .terms import TermModel

_SHOWN_TERMS = 20


class WeightedTerms(TermModel):
    """It weighs the counts as `fit_tfidf` describes."""

    tf: Literal["count", "log", "binary"] = "count"
    idf: Literal["smooth", "plus_one", "plain", "none"] = "smooth"

    def idf_of(self, arrays: Arrays) -> np.ndarray:
        extra = self.idf == "smooth"
        logs = np.log((arrays["documents"] + extra) / (arrays["holders"] + extra))
        return np.ones(len(logs)) if self.idf == "none" else logs + (self.idf != "plain")

    @property
    def idf_(self) -> np.ndarray:
        """The inverse document frequency of each term."""
        return self.derived(_idf)

    def weighted(self, counts: Any, idf: np.ndarray, p: float | None, by_log: bool = False) -> Any:
        """A matrix of counts, changed in place. Its rows are scaled by their Lp norms, if any."""
        offsets, values = counts.indptr.astype(np.int64), counts.data
        if self.tf != "count":
            values[:] = 1 + np.log(values) if self.tf == "log" else 1
        given = offsets, counts.indices.astype(np.int32, copy=False), values, idf, p or 0.0, by_log
        over_groups(lambda first, last: _weigh(*given, first, last), offsets, 4)
        return counts


def _idf(model: WeightedTerms) -> np.ndarray:
    return model.as_fitted().idf_of(model.fitted.arrays)


class Tfidf(WeightedTerms, kind="tfidf"):
    """A vocabulary of words and n-grams, by which `transform` turns a text into a sparse vector.

    It takes texts, which it cuts as `tokens` does, or lists of tokens or ids. A term is a run of up
    to `ngrams` words. It is kept if it occurs `min_count` times, in at least `min_df` documents and
    in at most the share `max_df`, and is among the `max_terms` commonest. An n-gram also needs a
    log-likelihood ratio (Dunning's G²) of `min_g2`.

    A weight is `tf` (the count, 1 + its log, or 1) times `idf`: ln(N / df) if 'plain', 1 more if
    'plus_one', and that with one more document of all terms if 'smooth'. Each vector is divided by
    its Lp `norm`. With `log_length`, a weight w becomes log(1 + w) to the base p once that norm has
    been taken.

    Example:
        SELECT transform(model, 'KO on a Monday')
        FROM (SELECT fit_tfidf(sym || ' ' || dayname(date), ngrams := 2) AS model FROM daily)
    """

    norm: Annotated[float, Between(0.1, 32)] | None = 2.0
    log_length: bool = False

    summary: ClassVar = {"vocabulary": int}

    def check_options(self) -> None:
        if self.log_length and (self.norm or 0) <= 1:
            raise OptionError("fit_tfidf: log_length needs a norm above 1, as the base of its logs")

    def learn(self, documents: Documents) -> tuple[Arrays, int] | None:
        used = int(documents.is_present.sum())
        arrays = self.learn_terms(self.spelling.applied(documents), used)
        return None if arrays is None else (arrays, used)

    def _vectors(self, documents: Any) -> tuple[Any, np.ndarray]:
        model, (counts, is_present) = self.as_fitted(), self.counts_of(documents)
        return model.weighted(counts, self.idf_, model.norm, model.log_length), is_present

    def transform(self, documents: Any) -> Any:
        """A CSR matrix with a column for each of `get_feature_names_out()`. NULL gives zeros."""
        return self._vectors(documents)[0]

    def fit_transform(self, documents: Any, y: Any = None) -> Any:
        """Fit, and give the vectors of the same documents."""
        given = Documents.of(documents, "fit_tfidf: documents")
        return self.fit(given).transform(given)

    def transformer_of_columns(self, documents: pl.Series) -> pa.Array:
        return as_lists(*self._vectors(documents))

    def transformed_names(self) -> pl.Series:
        return self.term_names()

    def details(self) -> list[str]:
        terms = self.vocabulary().sort("count", descending=True, maintain_order=True)
        shown = terms.head(_SHOWN_TERMS).select("term", "count").iter_rows()
        return [f"{len(terms):,} terms; the commonest:", *(f"  {x}: {n:,}" for x, n in shown)]


@kernel
def _weigh(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    idf: np.ndarray,
    p: float,
    by_log: bool,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        start, end, total = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), 0.0
        for cell in range(start, end):
            values[cell] *= idf[np.uint32(columns[cell])]
            total += values[cell] * values[cell] if p == 2 else 0.0
        if p > 0:
            for cell in range(start, start if p == 2 else end):
                total += math.pow(values[cell], p)
            length = math.pow(total, 1 / p) if total > 0 else 1.0
            for cell in range(start, end if by_log else start):
                values[cell] = math.log1p(values[cell]) / math.log(p)
            for cell in range(start, end):
                values[cell] /= length
