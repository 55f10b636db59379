"""What the scalar functions share: one way to bind them, and one callback that runs them."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.jit import Callback
from ...engine.memory import invoke, words
from .callbacks import Held, current
from .capi import getter
from .logical import Arguments

_get_call = getter("scalar_function_exec_get_bind_data")


class ScalarCall(Held):
    """Its first word is the address of what runs it, which takes `(info, context, err)`."""

    def __init__(self, function: Any, arguments: Arguments, words: np.ndarray) -> None:
        super().__init__(words, current())
        types = [arguments.type(i).text for i in range(arguments.positional)]
        self.identity = function.name, types, arguments.options_of(function)

    @classmethod
    def result_type(cls, function: Any, arguments: Arguments) -> pa.DataType:
        raise NotImplementedError


@Callback
def run(info: int, context: int, err: int) -> None:
    invoke(words(_get_call(info, err))[0], (info, context, err))
