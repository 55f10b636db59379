"""Aggregates as what each worker gives for its rows, and how the caller merges that."""

from dataclasses import replace

from ..native.logical import quoted
from ..planner import ties
from ..planner.context import Miss
from ..planner.kernels.trees import identity, nodes_of
from ..planner.syntax import Node, arguments, built_in_name, column, conjunction, conjuncts
from .shapes import Cut, Shape
from .tracing import Tracer

# A column of the workers' rows that numbers them, task by task.
PLACE = "part:place"
_PLACE = quoted(PLACE)
_COUNT = "coalesce(sum(a), 0)::BIGINT"
# For those that each worker calls as they are.
_MERGED_BY = {
    **dict.fromkeys(["count", "count_star"], _COUNT),
    **dict.fromkeys(["sum", "count_if", "countif"], "sum(a)"),
    **{name: f"{name}(a)" for name in ("min", "max", "bool_and", "bool_or")},
    **{name: f"{name}(a)" for name in ("bit_and", "bit_or", "bit_xor")},
}
_PRESENT = "CASE WHEN NOT isnan(x::DOUBLE) AND NOT isnan(y::DOUBLE) THEN {} END"
_VWAP = (
    [f"sum({_PRESENT.format(each)})" for each in ("x::DOUBLE * y::DOUBLE", "y::DOUBLE")],
    "nullif(sum(a) / nullif(sum(b), 0), 'NaN'::DOUBLE)",
)
# A flat part's mean is taken exactly, so that a flat series has no variance at all.
_MOMENTS = [
    "count(x)",
    "CASE WHEN var_pop(x) = 0 THEN min(x::DOUBLE) ELSE avg(x::DOUBLE) END",
    "var_pop(x)",
]
# Chan's update: no two large sums are subtracted.
_SQUARES = """list_reduce(
    list({'n': a::DOUBLE, 'mean': b, 'squares': c * a}) FILTER (a > 0),
    lambda p, q: {
        'n': p.n + q.n,
        'mean': p.mean + (q.mean - p.mean) * (q.n / (p.n + q.n)),
        'squares': p.squares + q.squares + pow(q.mean - p.mean, 2) * (p.n * q.n / (p.n + q.n))
    }
).squares"""
_OF_SAMPLE, _OF_ALL = (f"{_SQUARES} / nullif(sum(a) - {lost}, 0)" for lost in (1, 0))
_FORMULAS = {
    **dict.fromkeys(["avg", "mean"], (["sum(x)", "count(x)"], "sum(a)::DOUBLE / sum(b)")),
    **dict.fromkeys(["var_samp", "variance"], (_MOMENTS, _OF_SAMPLE)),
    **dict.fromkeys(["stddev_samp", "stddev"], (_MOMENTS, f"sqrt({_OF_SAMPLE})")),
    "var_pop": (_MOMENTS, _OF_ALL),
    "stddev_pop": (_MOMENTS, f"sqrt({_OF_ALL})"),
}


class Partials:
    """The columns that the workers give for one SELECT's groups."""

    def __init__(self, tracer: Tracer, rows: Shape, has_sets: bool = False) -> None:
        """With grouping sets, one task gives several rows to a group."""
        self._tracer, self._syntax, self.rows = tracer, tracer.survey.syntax, rows
        self._has_sets = has_sets
        self.items: dict[str, Node] = {}

    def column(self, expression: Node) -> Node:
        self.items.setdefault(key := identity(expression), expression)
        return column(column_at(list(self.items).index(key)))

    def merged(self, call: Node) -> Node:
        name, given = built_in_name(call), arguments(call)
        is_plain = not call["export_state"] and len(given) == len(call["arguments"])
        shape = (name, len(given)) if is_plain else None
        if call["distinct"]:
            if shape not in (("count", 1), ("sum", 1)):
                raise Miss(f"{name}(DISTINCT …) cannot be merged from parts")
            self._keep_together(given[0], f"{name}(DISTINCT …) takes a value")
        if name in _MERGED_BY and shape == (name, int(name != "count_star")):
            return self._of(_MERGED_BY[name], call)
        if shape == ("vwap", 2) or (name in _FORMULAS and shape == (name, 1)):
            partials, merge = _FORMULAS.get(name, _VWAP)
            return self._of(merge, *(self._beside(call, each) for each in partials))
        if shape in (("first", 1), ("last", 1)):
            return self._at_an_end(call, name)
        is_at_extreme = name in ties.AT_LOWEST + ties.AT_HIGHEST and shape == (name, 2)
        if is_at_extreme and not call["order_bys"]["orders"]:
            return self._at_extreme(call, name in ties.AT_HIGHEST)
        if name.startswith("fit_") or name.endswith("_search"):
            raise Miss(f"{name} takes its rows whole, though it may use the workers by itself")
        raise Miss(f"{name} cannot be merged from parts")

    def _of(self, merge: str, *partials: Node) -> Node:
        columns = dict(zip("abc", map(self.column, partials), strict=False))
        return self._syntax.expression(merge, **columns)

    def _beside(self, call: Node, template: str) -> Node:
        """Other aggregates of the call's arguments and rows."""
        partial = self._syntax.expression(
            template, **dict(zip("xy", arguments(call), strict=False))
        )
        for node in [node for node in nodes_of(partial) if self._syntax.is_aggregate(node)]:
            node["filter"] = conjunction(conjuncts(node["filter"]) + conjuncts(call["filter"]))
        return partial

    def _keep_together(self, expression: Node, what: str) -> None:
        if self._has_sets:
            raise Miss(f"{what} that several groups of its grouping sets may hold")
        if not (trace := self._tracer.trace(expression, self.rows)):
            raise Miss(f"{what} that several tasks may hold")
        self.rows = replace(self.rows, needs=[*self.rows.needs, [trace]])

    def _by_time(self, expression: Node, name: str) -> None:
        """Tasks are then in its order, and the rows that tie in it lie in one."""
        if self._tracer.cut is Cut.KEY:
            raise Miss(f"{name} needs the rows of all keys in order")
        self._keep_together(expression, f"{name} orders by a value")

    def _at_an_end(self, call: Node, name: str) -> Node:
        keys = call["order_bys"]["orders"]
        if keys:
            self._by_time(keys[0]["expression"], name)
        elif self._tracer.cut is Cut.KEY or self._has_sets or not self.rows.is_as_stored:
            raise Miss(f"{name} without ORDER BY needs all its rows in order")
        direction = "DESC" if keys and keys[0]["type"] == "DESCENDING" else "ASC"
        merge = f"{name}(a ORDER BY {_PLACE} {direction}) FILTER (b > 0)"
        return self._of(merge, call, self._beside(call, "count(*)"))

    def _at_extreme(self, call: Node, highest: bool) -> Node:
        by, tracer = arguments(call)[1], self._tracer
        if ties.is_time(tracer.as_written(by), tracer.survey.times):
            self._by_time(by, built_in_name(call))
        extreme = self._beside(call, f"{'max' if highest else 'min'}(y) FILTER (x IS NOT NULL)")
        order = f"b {'DESC' if highest else 'ASC'}, {_PLACE}"
        return self._of(f"first(a ORDER BY {order}) FILTER (b IS NOT NULL)", call, extreme)


def column_at(position: int) -> str:
    """The caller's name for a column of the workers' rows."""
    return f"part:{position}"
