"""Clusters of a graph of near rows, by the lowest eigenvectors of its Laplacian."""

from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from ...column_functions import column_function
from ...errors import DataError, Error
from ...features import Features
from ...labels import Labels
from ...limits import afford
from ...options import Between, Positive, Seed
from ...parallel import stop_flag
from ...results import Like
from ..neighbours.distances import Metric, Power, code_of
from ..neighbours.measures import distance_matrix
from ..neighbours.models import NearestRows
from .kmeans import KMeans
from .points import by_first_row, by_id

# Up to this many rows, finding all eigenvectors is quicker than iterating.
_FEW_ROWS = 500


@column_function(
    [{"id": Like("id"), "cluster": np.int32}], "fewer than k rows have an id and every feature"
)
def spectral_clusters(
    features: Features,
    id: Labels,
    *,
    k: Annotated[int, Between(1, 1000)] = 2,
    affinity: Literal["neighbours", "gaussian"] = "neighbours",
    neighbours: Annotated[int, Between(1, 10_000)] | None = None,
    gamma: Positive | None = None,
    metric: Metric = "euclidean",
    p: Power = 2.0,
    normalize: bool = False,
    seed: Seed = 0,
) -> pl.DataFrame | None:
    """`k` clusters of any shape: k-means on the lowest eigenvectors of the Laplacian D - A.

    The affinity A links each row to its `neighbours` nearest: by default √rows / 2, from 5 to 10.
    Or it is exp(-`gamma` · distance²) for all pairs, by default with 1 over the mean squared
    distance to the last of those neighbours.
    `normalize` divides by the degrees D. Ids are as in `agglomerative_clusters`.

    Example:
        SELECT unnest(spectral_clusters([open, close], date, k := 3), recursive := true)
        FROM daily WHERE sym = 'KO'
    """
    rows, ids = by_id("spectral_clusters", features, id, code_of(metric, p))
    if (n := len(rows)) < k:
        return None
    # Among few rows, the tenth nearest is often in another cluster.
    others = neighbours or min(max(round(n**0.5 / 2), 5), 10)
    job, nearest = f"spectral_clusters of {n:,} rows", min(others + 1, n)
    if affinity == "gaussian":
        afford(32 * n * n, f"{job}, with all their pairs,", "use affinity := 'neighbours'")
        squares = np.square(distance_matrix(rows, metric=metric, p=p))
        rate = gamma or 1 / (np.partition(squares, nearest - 1)[:, nearest - 1].mean() or 1)
        links = np.exp(-rate * squares, out=squares)
    else:
        afford(n * (128 * nearest + 16 * _basis(k)), job, "cluster a sample, or lower neighbours")
        links = _nearest_links(rows, nearest, metric, p)
    labels = KMeans(k, seed=seed).fit_predict(_embedding(links, k, normalize, seed))
    return pl.DataFrame({"id": ids, "cluster": by_first_row(labels).astype(np.int32)})


def _basis(k: int) -> int:
    return max(3 * k, 48)


def _nearest_links(rows: np.ndarray, count: int, metric: Metric, p: float) -> Any:
    from scipy.sparse import csr_array

    found = NearestRows(count, metric, p, standardize=False).fit(rows).nearest_rows(rows)
    ends = found["row"].to_numpy(), found["id"].to_numpy()
    links = csr_array((np.full(len(found), 0.5), ends), shape=(len(rows), len(rows)))
    return links + links.T


def _embedding(links: Any, k: int, normalize: bool, seed: int) -> np.ndarray:
    """Each part of a graph that is not connected has the eigenvalue 0, and a known eigenvector.

    Iterating would miss some of those, so only the others are searched for.
    """
    from scipy.linalg import eigh
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    degrees, stop = links.sum(axis=1), stop_flag()
    n, masses = len(degrees), degrees if normalize else np.ones(len(degrees))
    count, parts = connected_components(links > 0, directed=False)
    sizes, roots = np.bincount(parts, masses), np.sqrt(masses)
    if count >= k:
        # The smallest parts join the largest.
        places = np.argsort(-sizes, kind="stable").argsort()
        return np.eye(k)[np.where(places < k, places, 0)[parts]]
    known = (parts[:, None] == np.arange(count)) / np.sqrt(sizes)
    own, highest = roots / np.sqrt(sizes[parts]), 2 * (degrees / masses).max() + 1

    def reversed_(x: np.ndarray) -> np.ndarray:
        """It turns the Laplacian's lowest eigenvalues into the highest, and the known into 0."""
        if stop[0]:
            raise Error("interrupted")
        x = x.ravel()
        rest = x - own * np.bincount(parts, own * x)[parts]
        return highest * rest - (degrees * (x / roots) - links @ (x / roots)) / roots

    if n <= max(_FEW_ROWS, 2 * _basis(k)):
        matrix = np.array(list(map(reversed_, np.eye(n))))
        vectors = eigh(matrix, subset_by_index=(n - k + count, n - 1))[1]
    else:
        operator: Any = LinearOperator((n, n), reversed_, dtype=float)  # pyright: ignore
        first = np.random.default_rng(seed).normal(size=n)
        options: dict[str, Any] = {"which": "LA", "v0": first, "ncv": _basis(k), "tol": 1e-9}
        try:
            vectors = eigsh(operator, k - count, **options)[1]
        except ArpackError as error:
            problem = f"spectral_clusters found no eigenvectors ({error})"
            raise DataError(f"{problem}: raise neighbours, or lower gamma") from None
    return np.hstack([known, vectors / roots[:, None]])
