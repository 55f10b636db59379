"""The features argument of a fit or a prediction: a struct, or a list of numbers."""

from typing import NamedTuple

from ...engine.errors import DataError
from .logical import HIDDEN, Id, SqlType
from .reading import number_format


class Features(NamedTuple):
    # A struct's fields by position, and their names if they have any.
    fields: dict[int, SqlType]
    names: list[str] | None
    # For a list: its fixed length or -1, then the storage and scale of its elements.
    elements: tuple[int, int, int] | None

    def formats(self, owner: str, chosen: list[int]) -> list[tuple[int, int, int]]:
        """The position in the struct, the storage and the scale of the chosen features."""
        fields = list(self.fields.items())
        labels = self.names or range(1, len(fields) + 1)
        return [
            (fields[i][0], *number_format(fields[i][1], f"{owner}: feature {labels[i]!r}"))
            for i in chosen
        ]


def features_of(kind: SqlType, owner: str) -> Features:
    if kind.id in (Id.LIST, Id.ARRAY):
        length = kind.parameter(1) if kind.id == Id.ARRAY else -1
        return Features(
            {}, None, (length, *number_format(kind.parameter(0), f"{owner}: a feature"))
        )
    if kind.id not in (Id.STRUCT, Id.TUPLE):
        example = "such as struct_pack(a, b), or a list of numbers"
        raise DataError(f"{owner}: the features must be a struct, {example}, not {kind.text}")
    shown = {i: field for i, field in enumerate(kind.parameters) if not field[0].startswith(HIDDEN)}
    names = [name for name, _ in shown.values()]
    return Features(
        {i: field[1] for i, field in shown.items()}, names if all(names) else None, None
    )
