"""Several threads on one tree, whose steps are too short to hand to the pool.

The leader offers tasks, and takes them like any other member. So it never waits for a helper
that has not started, and works alone if the pool is busy.
"""

import numpy as np

from ...jit import kernel, part
from ...memory import address_of, atomic_add, fence, invoke, words
from .machine import atomic_read, atomic_replace, give_way

# The words of a team.
_UNCLAIMED, _FINISHED, _TASKS, _CALLBACK, _ARGUMENT, DISMISSED, TEAM_WORDS = range(7)
_LOOKS_BEFORE_GIVING_WAY = 2000


@part
def share(team: int, callback: int, argument: int, tasks: int) -> None:
    """Call `callback(argument, task, member)` for each task. `team` is 0 if there is none."""
    if not team or tasks < 2:
        for task in range(tasks):
            invoke(callback, (argument, task, 0))
        return
    state = words(team)
    state[_FINISHED], state[_TASKS] = 0, tasks
    state[_CALLBACK], state[_ARGUMENT] = callback, argument
    atomic_replace(team + 8 * _UNCLAIMED, 0, tasks)
    _work_until(team, 0, _FINISHED, tasks)


@kernel
def assist(team: np.ndarray, member: int) -> None:
    _work_until(address_of(team), member, DISMISSED, 1)


@part
def _work_until(team: int, member: int, word: int, wanted: int) -> None:
    state, looks = words(team), 0
    while atomic_read(team + 8 * word) != wanted:
        left, looks = atomic_read(team + 8 * _UNCLAIMED), looks + 1
        if left and atomic_replace(team + 8 * _UNCLAIMED, left, left - 1):
            invoke(state[_CALLBACK], (state[_ARGUMENT], state[_TASKS] - left, member))
            fence()
            atomic_add(team + 8 * _FINISHED, 1)
            looks = 0
        elif looks > _LOOKS_BEFORE_GIVING_WAY:
            give_way()
