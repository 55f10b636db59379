"""The function reference, from the declarations: `python -m splaydb.api.reference`."""

import textwrap

from ..engine.ml.model import Fit
from ..engine.ml.values import ModelMethod, value_fields
from ..engine.registry import FUNCTIONS, Function, SeriesFunction

_INTRODUCTION = """\
# Functions

Made by `python -m splaydb.api.reference > docs/functions.md`. [SQL](sql.md) has the rules that
all functions share. The examples use a table `daily(date, sym, open, close, volume)`.
"""


def description_and_example(function: Function) -> tuple[str, str]:
    description, _, example = (function.__doc__ or "").partition("\n\nExample:\n")
    return description, textwrap.dedent(example)


def page() -> str:
    return "\n".join([_INTRODUCTION, *(_section(FUNCTIONS[name]) for name in sorted(FUNCTIONS))])


def _section(function: Function) -> str:
    description, example = description_and_example(function)
    python, fields = f"splaydb.series.{function.name}", {}
    if isinstance(function, SeriesFunction):
        fields = function.fields
    elif isinstance(function, Fit):
        python, fields = f"splaydb.ml.{function.model.__name__}", value_fields(function.model)
    elif isinstance(function, ModelMethod):
        python = f"splaydb.ml.{function.method.__qualname__}"
    parts = [f"## {function.name}", f"`{function.usage}`; in Python, `{python}`.", description]
    if fields:
        parts.append(f"It gives a struct of {', '.join(f'`{name}`' for name in fields)}.")
    if options := function.options.by_name.values():
        rows = [f"| `{option.name}` | {option.allowed} |" for option in options]
        parts.append("\n".join(["| option | values |", "|---|---|", *rows]))
    return "\n\n".join([*parts, f"```sql\n{example}\n```\n"])


if __name__ == "__main__":
    print(page(), end="")
