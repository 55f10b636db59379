"""Binding a call to the class that serves its kind of declaration."""

from functools import cache
from typing import Any

from ...engine.column_functions import Gathering
from ...engine.ml.methods import ModelMethod, RowMethod
from ...engine.reductions import Reduction
from ...engine.registry import FUNCTIONS, Function
from ...engine.rows import RowFunction
from ...engine.series_functions import SeriesFunction
from . import aggregates
from .callbacks import python_callback
from .capi import call
from .logical import Arguments, sql_type, type_text


def _server(function: Function) -> Any:
    # Most queries need none of these modules, and start sooner without them.
    if isinstance(function, Gathering):
        from .gathering import GatheringCall

        return GatheringCall
    if isinstance(function, ModelMethod):
        from .model_methods import MethodCall, RowMethodCall

        return RowMethodCall if isinstance(function, RowMethod) else MethodCall
    servers = {
        Reduction: aggregates.ReductionCall,
        SeriesFunction: aggregates.SeriesCall,
        RowFunction: aggregates.RowCall,
    }
    return next(server for kind, server in servers.items() if isinstance(function, kind))


# Callbacks are never freed, so every database shares them.
@cache
def aggregate_callbacks(name: str) -> dict[str, int]:
    @python_callback
    def bind(info: int, result: int, context: int) -> None:
        bound = _server(FUNCTIONS[name])(FUNCTIONS[name], Arguments.of(info), context)
        text = type_text(bound.result_type)
        call("aggregate_function_bind_set_return_type", result, sql_type(context, text))
        bound.hand_over("function_bind_set_bind_data", info)

    return {"bind": bind}


@cache
def scalar_callbacks(name: str) -> dict[str, int]:
    @python_callback
    def resolve_types(info: int, result: int, context: int) -> None:
        text = type_text(_server(FUNCTIONS[name]).result_type(FUNCTIONS[name], Arguments.of(info)))
        call("scalar_function_resolve_types_set_return_type", result, sql_type(context, text))

    @python_callback
    def bind(info: int, result: int, context: int) -> None:
        bound = _server(FUNCTIONS[name])(FUNCTIONS[name], Arguments.of(info))
        bound.hand_over("scalar_function_bind_set_bind_data", result)

    return {"resolve_types": resolve_types, "bind": bind}
