"""Models with scikit-learn's protocol. Each is also `fit_<name>` in SQL."""

import lazy_loader

# The names are those of __init__.pyi. Each one's module is imported on its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore
