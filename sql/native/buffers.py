"""The memory of a state that gathers records of words.

Records go to a buffer that grows. If the call allows it, a full buffer is shelved as a block
instead, which never changes again and so is shared, not copied, when states combine.
DuckDB's memory limit does not see any of this, so each state is charged to a budget, a word that
holds the bytes that are left.
"""

from ...engine.jit import part
from ...engine.memory import atomic_add, free, malloc, realloc, words
from ...engine.pages import prefer_huge_pages

# The words of a state. WIDTH is a record's, and SKIPPED counts NULL lists. SHELF is the address of
# those of the BLOCKS, which come before the buffer and hold SHELVED words.
BUFFER, USED, CAPACITY, WIDTH, SKIPPED, SHELF, BLOCKS, SHELVED, GATHER_WORDS = range(9)
# A block starts with the same three words.
_HOLDERS, _BLOCK_WORDS = 3, 4


@part
def _charge(budget: int, size: int) -> bool:
    if atomic_add(budget, -size) >= size:
        return True
    atomic_add(budget, size)
    return False


@part
def extend(address: int, count: int, budget: int, block_words: int) -> int:
    """Make room for `count` more words. Their address, or 0 if there is no memory."""
    state = words(address)
    if state[USED] + count > state[CAPACITY]:
        capacity = max(state[USED] + count, 2 * state[CAPACITY])
        if 0 < block_words <= state[USED]:
            capacity = max(count, state[USED])
            if not _shelve_buffer(address):
                return 0
        growth = 8 * (capacity - state[CAPACITY])
        if not _charge(budget, growth):
            return 0
        buffer = realloc(state[BUFFER], 8 * capacity)
        if not buffer:
            atomic_add(budget, growth)
            return 0
        state[BUFFER], state[CAPACITY] = buffer, capacity
        prefer_huge_pages(buffer, 8 * capacity)
    state[USED] += count
    return state[BUFFER] + 8 * (state[USED] - count)


@part
def _shelve(address: int, block: int) -> bool:
    state = words(address)
    shelf = realloc(state[SHELF], 8 * (state[BLOCKS] + 1))
    if shelf:
        state[SHELF], words(shelf)[state[BLOCKS]] = shelf, block
        state[BLOCKS] += 1
        state[SHELVED] += words(block)[USED]
        atomic_add(block + 8 * _HOLDERS, 1)
    return shelf != 0


@part
def _shelve_buffer(address: int) -> bool:
    state, block = words(address), malloc(8 * _BLOCK_WORDS)
    for k in range(_BLOCK_WORDS if block else 0):
        words(block)[k] = 0 if k == _HOLDERS else state[k]
    if not block or not _shelve(address, block):
        free(block)
        return False
    state[BUFFER] = state[USED] = state[CAPACITY] = 0
    return True


@part
def share_blocks(target: int, source: int, budget: int) -> bool:
    """Each holder is charged, since finishing copies the block for each."""
    if words(source)[BLOCKS] and words(target)[USED] and not _shelve_buffer(target):
        return False
    for i in range(words(source)[BLOCKS]):
        block = words(words(source)[SHELF])[i]
        if not _charge(budget, 8 * words(block)[CAPACITY]) or not _shelve(target, block):
            return False
    return True


@part
def release(address: int, budget: int) -> None:
    state = words(address)
    for i in range(state[BLOCKS]):
        block = words(state[SHELF])[i]
        atomic_add(budget, 8 * words(block)[CAPACITY])
        if atomic_add(block + 8 * _HOLDERS, -1) == 1:
            free(words(block)[BUFFER])
            free(block)
    free(state[SHELF])
    free(state[BUFFER])
    atomic_add(budget, 8 * state[CAPACITY])
    for k in range(GATHER_WORDS):
        state[k] = 0
