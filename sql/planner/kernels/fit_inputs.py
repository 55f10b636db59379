"""From the query of a fit's arguments to a flow of its rows."""

from typing import NamedTuple

import numpy as np

from ....partitions.memory_tables import MemoryTable
from ...flows.fit_rows import FitRows
from ..context import Context, Miss
from ..syntax import Node
from .arguments import argument, check_target, packed
from .relation import Relation
from .selects import plan_select
from .trees import column_name


class FitInputs(NamedTuple):
    """`query` stands alone, and gives the arguments and then any key of the groups."""

    query: Node
    target: type | None
    is_by_key: bool

    def rows(self, context: Context) -> tuple[FitRows, list[str]]:
        """And what runs as kernels on the way."""
        select = plan_select(context, self.query, {})
        relation, items = select.rows, list(select.clauses.items)
        if not isinstance(relation, Relation) or relation.loads:
            raise Miss("only DuckDB can give its rows")
        if isinstance(relation.flow.table, MemoryTable):
            raise Miss("its rows are not stored")
        if not relation.flow.is_row_wise:
            raise Miss("its rows depend on one another")
        if self.is_by_key and (column_name(items.pop()) or "") != relation.flow.key:
            raise Miss("its groups are not those of the table's key")
        if not select.is_plain:
            raise Miss("only DuckDB can work out its arguments and filters, and only once")
        features, *others = items
        if others:
            check_target(features, others[0], relation)
        relation.apply_filters()
        if (taken := packed(features, relation)).is_listed:
            raise Miss("its features are not spelled out as a struct or a list")
        kinds = [self.target or np.ndarray, np.ndarray]
        rest = tuple(argument(x, kind, relation) for x, kind in zip(others, kinds, strict=False))
        return FitRows(relation.flow, taken, rest, self.target, self.is_by_key), relation.notes
