"""A hash of all that goes into a compiled function: its code, and what that code names."""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# The attribute in which a function keeps the options that it is compiled with.
OPTIONS = "compile_options"
_OURS = f"{__name__.partition('.')[0]}."


def fingerprint(function: Any) -> str:
    return hashlib.sha256("\0".join(_describe(function, (), set())).encode()).hexdigest()


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """`names` are those that the code uses, which are all that it can take from a module."""
    # numba's dispatchers and intrinsics wrap a function.
    value = getattr(value, "__wrapped__", value)
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value not in seen and not value.__module__.startswith(("numba", "numpy", "llvmlite")):
            seen.add(value)
            yield from _function(value, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.startswith(_OURS) and (value, names) not in seen:
            seen.add((value, names))
            for name in names:
                yield from _describe(vars(value).get(name), names, seen)
    elif isinstance(value, tuple):
        for member in value:
            yield from _describe(member, names, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, int | float | complex | str | bytes | np.generic):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(map(repr, value))
    else:
        yield f"{getattr(value, 'name', '')}{getattr(value, '_fields', '')}{type(value).__name__}"
        yield getattr(value, "__name__", "")


def _function(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    yield getattr(function, OPTIONS, "")
    for code in (codes := [function.__code__]):
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        yield f"{code.co_code.hex()}{code.co_names}"
        named = tuple(map(function.__globals__.get, code.co_names))
        yield from _describe((code.co_consts, named), code.co_names, seen)
    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe((function.__defaults__, enclosed), function.__code__.co_names, seen)
