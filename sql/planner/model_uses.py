"""Whether anything in a query could see a model's blob, other than the functions of a model."""

import re
from collections.abc import Callable

from ...engine.ml.methods import ModelMethod
from ...engine.registry import FUNCTIONS
from .arrival import name_of
from .syntax import Node, children, is_query, our_function

_TESTS_FOR_NULL = ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL")
# What DuckDB adds to a name that is taken.
_NUMBERED = re.compile(r"([_:]\d+)+$")


def takes_a_model(name: str) -> bool:
    return isinstance(FUNCTIONS.get(name), ModelMethod)


def is_a_fit(node: Node) -> bool:
    return (function := our_function(node)) is not None and function.name.startswith("fit_")


class ModelUses:
    """`models` names the columns that hold them, where they enter the query of these `nodes`."""

    def __init__(
        self,
        models: set[str],
        nodes: list[Node],
        models_in: Callable[[Node], dict[str, int] | None],
    ) -> None:
        self._models, self._models_in = set(models), models_in
        # Those that `hide_blobs` has found in sight.
        self.fits: list[Node] = []
        # The items of the sides of a UNION, which need no name of their own.
        self._united: list[Node] = []
        # What could stand for a whole row.
        self._sources = {name_of(x).lower() for x in nodes if "sample" in x and not is_query(x)}
        renamed = [x for x in nodes if x.get("class") == "COLUMN_REF" and x["alias"]]
        while (
            aliases := {x["alias"].lower() for x in renamed if self.passes_models(x)} - self._models
        ):
            self._models |= aliases
        # A UNION can bring a lent model together with its like that is not lent.
        self._may_unite = not any(map(self._groups_models, nodes))

    def _groups_models(self, node: Node) -> bool:
        if node.get("type") != "SELECT_NODE":
            return False
        groups, is_by_all = (
            node["group_expressions"],
            node["aggregate_handling"] == "FORCE_AGGREGATES",
        )
        is_distinct = any(each["type"] == "DISTINCT_MODIFIER" for each in node["modifiers"])
        compared = [*groups, *node["select_list"]] if groups or is_by_all or is_distinct else []
        return any(map(self.passes_models, compared))

    def passes_models(self, item: Node) -> bool:
        return item["class"] == "STAR" or self._is_model(item.get("column_names", [""])[-1])

    def _is_model(self, name: str) -> bool:
        return not self._models.isdisjoint({name.lower(), _NUMBERED.sub("", name.lower())})

    def _name_hides_blobs(self, path: list[str], is_followed: bool) -> bool:
        *before, last = path
        is_blob = last.lower() == "data" and any(map(self._is_model, before))
        return not (is_blob or self._is_row(path)) and (is_followed or not self._is_model(last))

    def hide_blobs(self, node: Node, is_followed: bool) -> bool:
        """`is_followed` says that a model which the node gives as it is stays in sight."""
        kind, function = node.get("class") or node.get("type"), our_function(node)
        if kind == "COLUMN_REF":
            return self._name_hides_blobs(node["column_names"], is_followed)
        if kind == "FUNCTION" and node["schema"]:  # `x.f()` is `f(x)`
            *path, name = node["qualified_name"]["path"]
            if path and not self._name_hides_blobs(path, takes_a_model(name.lower())):
                return False
        if any(
            map(self._is_model, [node.get("relation_name", ""), *node.get("using_columns", ())])
        ):
            return False
        if kind in ("POSITIONAL_REFERENCE", "SHOW_REF"):
            return False
        if kind == "PIVOT" and self._models_in(node["source"]) != {}:
            return False
        if kind == "SET_OPERATION_NODE" and is_followed and self._keeps_models_apart(node):
            self._united += [x for side in node["children"] for x in side.get("select_list", ())]
            parts = ((x, is_query(x) or x is node["cte_map"]) for x in children(node))
            return all(self.hide_blobs(*part) for part in parts)
        if (
            is_followed
            and is_a_fit(node)
            and (node["alias"] or any(node is x for x in self._united))
        ):
            self.fits.append(node)
        if node.get("ref_type") == "NATURAL" or (kind == "STAR" and not is_followed):
            return False
        if kind == "STAR" and (node.get("rename_list") or node["columns"]):
            return False
        if kind == "BASE_TABLE" and node["column_name_alias"]:
            return False
        if function and node["arguments"]:
            first, *others = (argument["expression"] for argument in node["arguments"])
            rest = [
                each for each in children(node) if "expression" not in each or "name" not in each
            ]
            given = [x for x in [first, *others] if function.is_users or not self._is_features(x)]
            if isinstance(function, ModelMethod) and first["class"] in ("COLUMN_REF", "SUBQUERY"):
                if not self.hide_blobs(first.get("subquery", first), is_followed=True):
                    return False
                given = [x for x in given if x is not first]
            return all(self.hide_blobs(x, is_followed=False) for x in given + rest)
        return all(self.hide_blobs(x, self._follows(node, x, is_followed)) for x in children(node))

    def _keeps_models_apart(self, union: Node) -> bool:
        """Whether it compares no rows, and its sides' models stay models under a known name."""
        if union["setop_type"] != "UNION" or not (union["setop_all"] and self._may_unite):
            return False
        whole = self._models_in(union)
        if whole is None or not all(map(self._is_model, whole)):
            return False
        sides = map(self._models_in, union["children"])
        return all(x is not None and {*x.values()} <= {*whole.values()} for x in sides)

    def _is_row(self, path: list[str]) -> bool:
        if len(path) != 1 or (name := path[0].lower()) in self._models:
            return False
        return name in self._sources or name.startswith("unnamed_subquery")

    def _is_features(self, node: Node) -> bool:
        """A whole row or some columns by a pattern, of which our functions read no blob."""
        parts = [argument["expression"] for argument in node.get("arguments", ())]
        is_unpacked = bool(parts) and all(x["type"] == "OPERATOR_UNPACK" for x in parts)
        is_packed = node.get("function_name") in ("struct_pack", "list_value", "row")
        return self._is_row(node.get("column_names", [])) or (is_packed and is_unpacked)

    def _follows(self, node: Node, child: Node, is_followed: bool) -> bool:
        if node.get("type") == "SELECT_NODE":
            if any(child is item for item in node["select_list"]):
                return is_followed
            groups = node["group_expressions"]
            return (
                child is node["from_table"]
                or child is node["cte_map"]
                or any(child is x for x in groups)
            )
        if is_query(node):  # a UNION or the like, which names its columns after one side's
            return child is node["cte_map"]
        if node.get("column_name_alias") or node.get("aliases"):
            return False
        if node.get("type") == "JOIN":
            return child is not node["condition"]
        if "class" not in node:  # it holds a query, or else an expression that is used
            return is_followed and "class" not in child
        if node["class"] == "SUBQUERY":
            return node["subquery_type"] == "EXISTS" and "class" not in child
        return node["type"] in _TESTS_FOR_NULL
