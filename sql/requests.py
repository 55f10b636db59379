"""What a caller gives beside the SQL, and the data frames that a statement finds in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..partitions.reader import StoredTable
from ..partitions.snapshot import Snapshot
from ..partitions.sources import is_frame
from .conversion import Parameters
from .delivery import Outlet
from .execution import Sink
from .native.tables import Table
from .planner.tokens import Tokens


class Request(NamedTuple):
    parameters: Parameters
    # Data frames by name, which hide stored tables.
    frames: Mapping[str, Any]
    # The caller's scopes, innermost first. Their data frames are tables too, unless one is stored.
    variables: Sequence[Mapping[str, Any]]
    kernels: bool
    # The version to read, if not the latest.
    version: int | None
    # Where results go in parts, in place of being returned: of a script, and of one statement.
    outlet: Outlet | None = None
    sink: Sink | None = None
    # How many bytes at the start of the SQL are ours, which an error must not show.
    ours: int = 0


def frames_named(tokens: Tokens, request: Request, snapshot: Snapshot) -> dict[str, Table]:
    given = {str(name).lower(): frame for name, frame in request.frames.items()}
    frames: dict[str, Table] = {}
    for name in tokens.possible_tables:
        if name.lower() in given:
            frames[name.lower()] = _frame_table(name, given[name.lower()])
        elif (variable := _variable(name, request)) is None or not is_frame(variable):
            continue
        elif not (snapshot.find(name) or snapshot.find_view(name)):
            frames[name.lower()] = _frame_table(name, variable)
    return frames


def _variable(name: str, request: Request) -> Any:
    for scope in request.variables:
        if name in scope:
            return scope[name]
    return None


def _frame_table(name: str, data: Any) -> Table:
    from .given_frames import GivenFrame  # so that a query of stored tables starts sooner

    is_a_workers_share = isinstance(data, StoredTable)
    return data if is_a_workers_share else GivenFrame(data).table(name)
