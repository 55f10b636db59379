"""What every model has: options, scikit-learn's way to get and set them, and a fit's arrays."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from ..registry import Function
from ..text import as_html
from .methods import model_method
from .scikit import not_fitted

# NumPy arrays and scalars, or Polars series for labels.
Arrays = dict[str, Any]
# A NumPy type or `pl.Series`, and then each dimension. Those given by one name must be equal.
Shape = tuple[Any, *tuple[int | str, ...]]
_MOST_LINES_SHOWN = 30


class Fitted(NamedTuple):
    """What a fit learned, as plain arrays, and how and from what it learned."""

    arrays: Arrays
    options: dict[str, Any]
    # The names and the number of the features, as they were given.
    features: tuple[str, ...] | None
    width: int
    rows: int
    dropped: int


class Estimator:
    """A subclass names its `kind`, lists its options as fields, and supplies the parts below.

    A subclass without a kind can hold fields that several models share.
    """

    kind: ClassVar[str]
    declaration: ClassVar[Function]
    # The scalars among the arrays that SQL shows as fields of the model's value.
    summary: ClassVar[Mapping[str, Any]] = {}
    # Fields that hold the first of an array of labels, so that SQL has their type.
    typed: ClassVar[Mapping[str, str]] = {}

    if TYPE_CHECKING:
        # Editors take each model's options from ml.pyi. Jedi would prefer `dataclass_transform`
        # to that, and get them wrong.
        def __init__(self, *given: Any, **options: Any) -> None: ...

    def __init_subclass__(cls, kind: str | None = None) -> None:
        dataclasses.dataclass(eq=False, repr=False)(cls)
        if kind is not None:
            cls.kind = kind
            cls.declaration = cls.declare()

    def __repr__(self) -> str:
        """Without the options that are left for the fit to choose."""
        fields = dataclasses.fields(self)  # pyright: ignore[reportArgumentType]
        shown = [
            f"{field.name}={value!r}"
            for field in sorted(fields, key=lambda field: field.kw_only is True)
            if (value := getattr(self, field.name)) is not None or field.default is not None
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _repr_html_(self) -> str:
        lines = (
            self.describe().split("\n") if hasattr(self, "fitted_") else [f"{self!r}: not fitted"]
        )
        if (more := len(lines) - _MOST_LINES_SHOWN) > 0:
            lines[_MOST_LINES_SHOWN:] = [f"… and {more:,} more lines in describe()"]
        return as_html("\n".join(lines), wraps=True)

    @classmethod
    def declare(cls) -> Function:
        """The aggregate `fit_<kind>`."""
        raise NotImplementedError

    def check_options(self) -> None:
        """Raise an `OptionError` if options that are each allowed do not go together."""

    def shapes(self) -> dict[str, Shape]:
        """The arrays that a fit gives, so that stored ones can be checked before use."""
        raise NotImplementedError

    def check_indexes(self) -> None:
        """Raise a `ValueError` if a stored array would lead a kernel outside another, or loop."""

    def details(self) -> list[str]:
        """Lines that show what was learned."""
        raise NotImplementedError

    @model_method("describe_model", str)
    def describe(self) -> str:
        """The model's options and what it learned, such as coefficients or a tree, as text.

        Example:
            SELECT describe_model(fit_ridge(struct_pack(open, volume), close)) FROM daily
        """
        model, fitted = self.as_fitted(), self.fitted
        heading = f"{model!r}: {fitted.rows:,} rows, {fitted.dropped:,} dropped"
        return "\n".join([heading, *model.details()])

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        model = cls(**fitted.options)
        vars(model)["fitted_"] = fitted
        return model

    def as_fitted(self) -> Self:
        """The model with the options of its fit, which `set_params` may since have changed."""
        return self.of(self.fitted)

    def checked(self) -> Self:
        """An unfitted copy whose options are plain values, and go together."""
        options = self.declaration.options
        chosen = {
            name: value
            for name, option in options.by_name.items()
            if (value := getattr(self, name)) is not option.default
        }
        model = type(self)(**options.checked(chosen))
        model.check_options()
        return model

    @property
    def fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise not_fitted(f"{self!r} is not fitted yet: call fit first")
        return vars(self)["fitted_"]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name."""
        return {name: getattr(self, name) for name in self.declaration.options.by_name}

    def set_params(self, **options: Any) -> Self:
        """As in scikit-learn, their values are checked by `fit`."""
        self.declaration.options.check_names(options)
        vars(self).update(options)
        return self
