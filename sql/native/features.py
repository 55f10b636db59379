"""The features argument of a fit or a prediction: a struct, or a list of numbers."""

from typing import NamedTuple

from ...engine.errors import DataError
from .logical import HIDDEN, Id, SqlType
from .reading import number_format


class FeatureTypes(NamedTuple):
    # A struct's fields with their positions, and their names if they have any.
    fields: list[tuple[int, SqlType]]
    names: tuple[str, ...] | None
    # For a list: its fixed length or -1, then the storage and scale of its elements.
    elements: tuple[int, int, int] | None

    def label(self, owner: str, feature: int) -> str:
        return f"{owner}: feature {self.names[feature] if self.names else feature + 1!r}"


def feature_types(kind: SqlType, owner: str) -> FeatureTypes:
    if kind.id in (Id.LIST, Id.ARRAY):
        length = kind.parameter(1) if kind.id == Id.ARRAY else -1
        elements = length, *number_format(kind.parameter(0), f"{owner}: a feature in a list")
        return FeatureTypes([], None, elements)
    if kind.id not in (Id.STRUCT, Id.TUPLE):
        example = "such as struct_pack(a, b), or a list of numbers"
        raise DataError(f"{owner}: the features must be a struct, {example}, not {kind.text}")
    shown = {i: field for i, field in enumerate(kind.parameters) if not field[0].startswith(HIDDEN)}
    names = tuple(name for name, _ in shown.values())
    fields = [(i, field[1]) for i, field in shown.items()]
    return FeatureTypes(fields, names if all(names) else None, None)
