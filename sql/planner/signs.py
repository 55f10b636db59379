"""What a statement's words show of the planner's work, so that most text need not be parsed."""

from itertools import pairwise

from ...engine.column_functions import Gathering
from ...engine.registry import FUNCTIONS, Form, Function
from ...engine.rows import FrameFunction, LagFunction, RowFunction
from ...engine.series_functions import SeriesFunction
from . import buckets, gaps, lending, nanoseconds, pivots, ties, window_join
from .context import Context
from .tokens import Tokens

_BEFORE_A_TABLE = ("table", "view", "into", "exists", "copy", "with", "recursive")
_AFTER_A_CTE = {("as", "("), ("as", "materialized"), ("as", "not"), ("using", "key")}
_MAY_SUIT_KERNELS = {
    "over",
    "asof",
    "group",
    "distinct",
    window_join.NAME,
    gaps.NAME,
    *pivots.NAMES,
}
_MAY_SUIT_KERNELS |= {"desc", "last", "max", *ties.AT_HIGHEST}
_REDUCING = {"count", "sum", "avg", "min", "stddev", "corr", "vwap", "order"}
_DEPENDS_ON_ORDER = {"at", *buckets.NAMES, "order", *ties.IN_ORDER, *ties.AT_EXTREME}
# Beside these, `calls.spell_out_names` must keep the names of options.
_UNPACKING = {("*", "columns"), ("unpack", "(")}
_IN_A_READ = {"and", "between", "in", "(", ")", ",", "=", "<", "<=", ">", ">="}
_IN_A_READ |= {"::", "date", "timestamp"}
_SPELLED_OUT = {"asof", "at", window_join.NAME, gaps.NAME, *pivots.NAMES, "unpivot", "pivot_longer"}
_WORTH_A_LOOK = _MAY_SUIT_KERNELS | _DEPENDS_ON_ORDER


class Signs:
    def __init__(self, tokens: Tokens, context: Context) -> None:
        self._tokens, self._context = tokens, context
        self._allows_kernels, engine = context.strategy.kernels, context.engine
        self.words = words = [x.value.lower() if x.text[:1] in "'\"" else x.word for x in tokens]
        views = {word for word in engine.view_names().intersection(words) if engine.view(word)}
        # The places of views, and of the calls that have to be rewritten.
        self.views = {i for i, word in enumerate(words) if word in views}
        self._calls = {
            i: FUNCTIONS.get(words[i]) for i in range(len(words) - 1) if tokens[i + 1].text == "("
        }
        self.ours = {
            i
            for i, function in self._calls.items()
            if _is_rewritten(function) and not _names_a_table(tokens, i)
        }
        others = {i for i, word in enumerate(words) if word in _WORTH_A_LOOK}
        others |= {i for i, pair in enumerate(pairwise(words)) if pair in _UNPACKING}
        after = {i + 1 for i, word in enumerate(words[:-1]) if word in ("from", "join", ",")}
        others.update(filter(self._may_bring_a_model, after | self._calls.keys()))
        others.update(self._zone_casts(), self.calls_of_ours("scalar"))
        flowing = self._reducing_many_rows() | self.calls_of_ours("ordered", "unordered")
        flowing = flowing or ({0} if self._may_be_a_read() else set())
        has_calls = any(self._calls.values())
        self.may_be_spelled_out = bool(has_calls or views or _SPELLED_OUT.intersection(words))
        self.may_suit_kernels = bool(flowing or self.views or _MAY_SUIT_KERNELS.intersection(words))
        # Nothing changes in a query that starts after it.
        self.last_place = max(self.ours | self.views | others | flowing, default=-1)

    def _zone_casts(self) -> list[int]:
        """The places of types to which a cast may add or remove a zone."""
        places = (i for i, word in enumerate(self.words) if word in nanoseconds.TARGETS)
        return [i for i in places if self._tokens.word(i - 1) in ("::", "as")]

    def _may_bring_a_model(self, i: int) -> bool:
        tokens, word = self._tokens, self.words[i]
        if tokens.word(i + 1) == "(":
            return tokens.word(i + 2) == "(" and lending.takes_a_model(word)
        is_table = tokens.word(i - 1) in ("from", "join", ",")
        return is_table and bool(lending.model_columns(self._context, word))

    def _reducing_many_rows(self) -> set[int]:
        """The places of totals, or of an ORDER BY with a LIMIT, if a large table is named."""
        words, context = self.words, self._context
        known = _REDUCING if "limit" in words else _REDUCING - {"order"}
        places = {i for i, word in enumerate(words) if word in known}
        tables = (name for word, name in pairwise(words) if word == "from")
        is_worth_it = places and self._allows_kernels
        return (
            places
            if is_worth_it and any(context.is_large(context.table(n)) for n in tables)
            else set()
        )

    def calls_of_ours(self, *forms: Form) -> set[int]:
        """Their places. A flow spares them DuckDB's binding, so it pays for a table of any size."""
        calls = self._calls if self._allows_kernels else {}
        return {i for i, function in calls.items() if function and function.form in forms}

    def _may_be_a_read(self) -> bool:
        """Some keys and times of a table, or a large one's filtered rows, can skip DuckDB."""
        words = [token.word for token in self._tokens]
        if words[:1] not in (["select"], ["from"]) or "from" not in words:
            return False
        name = words.index("from") + 1
        after = name + 1 + (self._tokens.word(name + 1) == "as")
        where = after + (self._tokens.word(after) != "where")  # past any alias
        schema = self._tokens.word(where) == "where" and self._context.schema(self.words[name])
        if not schema:
            return words[-2:-1] == ["from"]
        known = {column.name.lower() for column in (schema.key, schema.time) if column} | _IN_A_READ
        known |= {".", self.words[where - 1]} - {each.name.lower() for each in schema.columns}
        others = {column.name.lower() for column in schema.columns} - known
        if others.intersection(self.words[where + 1 :]):  # a filter, which may be compiled
            return self._context.is_large(self._context.table(self.words[name]))
        rest = zip(words[where + 1 :], self.words[where + 1 :], strict=True)
        return "(" not in words[:name] and all(
            word[0] == "'" or value in known for word, value in rest
        )


def _names_a_table(tokens: Tokens, i: int) -> bool:
    """Whether the parentheses after a name list the columns of a table or a CTE."""
    if (before := tokens.word(i - 1)) == ",":
        end = tokens.end_of_group(i + 2)
        return (tokens.word(end + 1), tokens.word(end + 2)) in _AFTER_A_CTE
    return before in _BEFORE_A_TABLE


def _is_rewritten(function: Function | None) -> bool:
    kinds = SeriesFunction | Gathering | RowFunction | FrameFunction | LagFunction
    return function is not None and (function.is_users or isinstance(function, kinds))
