"""Bars of a data frame, which is sorted for them as a stored table would be."""

from ..syntax import Node, arguments, built_in_name
from .clauses import Clauses
from .relation import Relation
from .spans import buckets_of
from .trees import column_name

_IN_ANY_ORDER = {"count", "count_star", "sum", "avg", "min", "max", "vwap"}


def sorted_for_bars(relation: Relation, clauses: Clauses) -> Relation | None:
    """If it is grouped by a key and a bucket of the time by which its first and last rows go.

    Any other aggregate might follow the frame's own order, which the sort would lose.
    """
    calls = filter(relation.context.syntax.is_aggregate, clauses.nodes())
    times = {_time_of(x) for x in calls if x["function_name"] not in _IN_ANY_ORDER}
    keys = [name for group in clauses.groups if (name := column_name(group))]
    buckets = [group for group in clauses.groups if not column_name(group)]
    if not (relation.is_unsorted_frame and len(times) == len(buckets) == 1 and len(keys) < 2):
        return None
    attempt, key = relation.copy(), next(iter(keys), None)
    attempt.sort_in_memory(key, times.pop(), needs_times=True)
    return attempt if attempt.flow.key == key and buckets_of(buckets[0], attempt) else None


def _time_of(call: Node) -> str | None:
    name, given, keys = built_in_name(call), arguments(call), call["order_bys"]["orders"]
    if name in ("first", "last") and len(keys) == 1:
        return column_name(keys[0]["expression"])
    is_at_extreme = name in ("arg_min", "arg_max") and len(given) == 2 and not keys
    return column_name(given[1]) if is_at_extreme else None
