"""Models with scikit-learn's protocol. Each is also `fit_<name>` in SQL."""

from .kmeans import KMeans
from .model import Model
from .ridge import Ridge
from .values import from_value, to_value

__all__ = ["KMeans", "Model", "Ridge", "from_value", "to_value"]
