"""A fit with each of its arrays and options altered in turn."""

import numpy as np
import polars as pl


def altered_arrays(array, rng):
    if isinstance(array, pl.Series):
        yield from (array[:0], array[:-1], array.append(pl.Series(map(str, range(300)))))
        return
    array = np.asarray(array)
    if array.dtype.kind == "f":
        odd = [0, -1, 1e9, 1e18, np.nan, np.inf]
    elif array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        odd = [0, 1, limits.min, limits.max, limits.max // 4, -1 if limits.min else 2]
    else:
        odd = [0, 1]
    for value in odd:
        yield np.full_like(array, value)
        for place in {0, array.size - 1, *rng.integers(array.size, size=2)} if array.size else ():
            changed = array.copy()
            changed.flat[place] = value
            yield changed
    yield array.astype(np.int8 if array.itemsize > 1 else np.float64)
    yield array[None]
    for axis in range(array.ndim):
        yield from (np.flip(array, axis), np.repeat(array, 2, axis))
        for kept in (0, array.shape[axis] // 2):
            yield array.take(np.arange(kept), axis)


def altered_fits(fit):
    rng = np.random.default_rng(0)
    for name, array in fit.arrays.items():
        copy = array.clone() if isinstance(array, pl.Series) else array
        for altered in altered_arrays(copy, rng):
            yield fit._replace(arrays=fit.arrays | {name: altered})
    for name, value in fit.options.items():
        others = [not value] if type(value) is bool else [1, 500] if type(value) is int else []
        yield from (fit._replace(options=fit.options | {name: other}) for other in others)
    if fit.features:
        yield fit._replace(features=(*fit.features, "y"), width=fit.width + 1)
        yield fit._replace(features=fit.features[:1], width=1)
