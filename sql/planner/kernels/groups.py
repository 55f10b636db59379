"""Planning GROUP BY the key, a bucket of time or both, and one key's rows as a whole."""

from ....partitions.schema import Column
from ...flows.groups import Grouping, grouped
from ..context import Miss
from ..syntax import Node, column
from .calls import Planned, aggregate, call_and_field
from .clauses import Clauses
from .relation import Relation
from .spans import buckets_of
from .trees import column_name, identity


def plan_groups(relation: Relation, clauses: Clauses) -> Clauses:
    """Leaves the relation with a row for each group, and gives the clauses over those."""
    context, sets = relation.context, clauses.rest["group_sets"]
    if len(sets) > 1 or any(node["type"] == "GROUPING_FUNCTION" for node in clauses.nodes()):
        raise Miss("it has grouping sets")
    if not (relation.flow.key or relation.flow.time):
        raise Miss("its rows are not in order of a key or a time")
    groups = {identity(group): group for group in clauses.groups}
    # A cast of one group splits it no further, since keys and buckets are exact.
    groups = {
        name: group
        for name, group in groups.items()
        if group["class"] != "CAST" or identity(group["child"]) not in groups
    }
    key = groups.pop(identity(column(relation.flow.key or "")), None)
    buckets = [buckets_of(group, relation) for group in groups.values()]
    if len(buckets) > 1 or None in buckets:
        raise Miss("the groups are not the table's key and one bucket of its time")
    relation.apply_filters()
    results, label = {identity(key): key} if key else {}, None
    for name, group in groups.items():
        label = Column(context.fresh("bucket"), "", relation.dtype(group))
        results[name] = column(label.name)
    within_key = bool(key) or relation.flow.has_one_key
    planned: dict[str, Planned] = {}

    def replace(node: Node) -> Node | None:
        call, field = call_and_field(node)
        if context.syntax.is_aggregate(call):
            if identity(call) not in planned:
                planned[identity(call)] = aggregate(call, relation, within_key)
            return planned[identity(call)].giving(field)
        if column_name(node) and identity(node) not in results:
            raise Miss("a column is neither grouped nor aggregated")
        return results.get(identity(node))

    clauses = clauses.rebuilt(replace)
    calls = tuple(each.call for each in planned.values())
    if not within_key and not all(call.merger for call in calls):
        raise Miss("a median or a series needs the key among its groups")
    types = {name: dtype for each in planned.values() for name, dtype in each.types.items()}
    grouping = Grouping(bool(key), buckets[0] if buckets else None, label, calls)
    relation.restart(grouped(relation.flow, grouping, types))
    by = " and ".join(["key"] * bool(key) + ["bucket"] * bool(label))
    relation.notes.append(f"groups by {by}" if by else "one series")
    relation.filters += clauses.take("having")
    clauses.rest |= {
        "group_expressions": [],
        "group_sets": [],
        "aggregate_handling": "STANDARD_HANDLING",
    }
    clauses.is_grouped, clauses.groups = False, []
    return clauses
