"""How a function is raced: its inputs, its peers, and how answers are compared."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .checks import Check, same
from .inputs import Inputs, Source

Runner = Callable[[Inputs], Any]
NO_PEER: Mapping[str, Runner] = {}


class Fitting(NamedTuple):
    """The model that a method is asked of. It takes the inputs and options of its fit's entry."""

    name: str
    # By default it learns from the method's own inputs.
    rows: int | None = None
    # If given, there is a model for each so many rows.
    each: int | None = None


class Entry(NamedTuple):
    source: Source
    # Columns of the inputs by name, with `X` for the features. Anything else is a constant.
    arguments: Sequence[Any]
    options: Mapping[str, Any]
    peers: Mapping[str, Runner]
    check: Check
    fitting: Fitting | None
    # What the peers start from. It is not timed, and they find it as `d.theirs`.
    theirs: Runner | None
    # For a call that does not follow from the declaration.
    python: Runner | None


ENTRIES: dict[str, Entry] = {}


def entry(
    name: str,
    source: Source,
    arguments: str | Sequence[Any],
    peers: Mapping[str, Runner],
    check: Check | None = None,
    *,
    of: Fitting | None = None,
    theirs: Runner | None = None,
    python: Runner | None = None,
    **options: Any,
) -> None:
    """Declare how to race the function `name`. By default, answers must be the same."""
    arguments = arguments.split() if isinstance(arguments, str) else arguments
    ENTRIES[name] = Entry(source, arguments, options, peers, check or same(), of, theirs, python)


def their_fit(name: str) -> Runner:
    """For `theirs`: the first peer of that entry, on the rows that our model learned from."""
    return lambda d: next(iter(ENTRIES[name].peers.values()))(d.training[0])


def their_fits(name: str) -> Runner:
    """The same for each of several models."""
    return lambda d: list(map(next(iter(ENTRIES[name].peers.values())), d.training))


class Library:
    """A module that is imported on first use, so that the entries need no peer installed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        setattr(self, attribute, found := getattr(importlib.import_module(self._name), attribute))
        return found


scipy, sklearn = Library("scipy"), Library("sklearn")
