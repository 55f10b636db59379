"""word2vec's gradient descent, in single precision.

Both methods teach an input vector a list of lessons, each an output vector and whether the two
belong together. The lessons of a word are its Huffman path, or itself and some drawn words. In
CBOW the input is the word's context together, and in skip-gram each word of the context in turn.
"""

from typing import Any, NamedTuple

import numpy as np

from ...chance import mixed
from ...jit import inlined_part, kernel, part
from ...memory import address_of, atomic_add, int32s, prefetch, words
from ...singles import SINGLES_BYTES, fused, load, splat, store, totals

# The tokens that are planned and then learned together. No window reaches across two batches.
BATCH = 2048
# Lessons are taught so many at a time. Each is an output's address plus one of these.
GROUP = 6
_NO, _YES, _PADDING = range(3)
_AHEAD, _CACHE_LINE = 2, 64
_STEPS_PER_UNIT, _WIDEST_SCORE = 128, 8
_MIDDLE = _STEPS_PER_UNIT * _WIDEST_SCORE
_CHANCES = 1 / (1 + np.exp(-np.arange(-_MIDDLE, _MIDDLE + 1) / _STEPS_PER_UNIT))
_CHANCES[[0, -1]] = 0, 1
# The slope of the log-likelihood, for each kind of lesson and each score.
SLOPES = np.array([-_CHANCES, 1 - _CHANCES, 0 * _CHANCES], np.float32)


class Corpus(NamedTuple):
    offsets: np.ndarray
    codes: np.ndarray
    # The sentence in which each batch starts.
    firsts: np.ndarray
    # For each word, of 2**32 draws those that keep it.
    keeps: np.ndarray
    # For negative sampling, as `alias_table` gives it. For a softmax, as `huffman.paths_of` does.
    aliases: np.ndarray
    steps: np.ndarray
    step_offsets: np.ndarray


class Settings(NamedTuple):
    is_cbow: bool
    averages: bool
    window: int
    # It is 0 for a hierarchical softmax.
    negatives: int
    most_lessons: int
    epochs: int
    learning_rate: float
    seed: int


@kernel
def alias_table(chances: np.ndarray, out: np.ndarray) -> None:
    """Walker's method. Of 2**31 draws, `out[i, 0]` stay at `i` and the rest go to `out[i, 1]`.

    The chances average 1, and are used up.
    """
    size = len(chances)
    small = scan = large = 0
    for word in range(size):
        out[word, 1] = word
    while small < size:
        while large < size and chances[large] < 1:
            large += 1
        if large == size:
            return
        if chances[small] < 1 and out[small, 1] == small:
            out[small, 0], out[small, 1] = int(chances[small] * 2.0**31), large
            chances[large] -= 1 - chances[small]
            if chances[large] < 1 and large < scan:
                small = large
                continue
        small = scan = scan + 1


@kernel
def train(
    corpus: Corpus,
    settings: Settings,
    inputs: np.ndarray,
    outputs: np.ndarray,
    spare: np.ndarray,
    slopes: np.ndarray,
    tickets: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Learn batches until no ticket is left. `spare` is GROUP + 2 rows of zeros for this thread."""
    size, batches = 4 * inputs.shape[1], len(corpus.firsts)
    # For each token that is kept: its vector, its window, and where its lessons start.
    vectors, lows = np.zeros(BATCH + _AHEAD + settings.window, np.int64), np.empty(BATCH, np.int64)
    highs, starts = np.empty(BATCH, np.int64), np.zeros(BATCH + _AHEAD + 1, np.int64)
    lessons = np.zeros((BATCH + 1) * (settings.most_lessons + GROUP), np.int64)
    hidden, error = address_of(spare) + GROUP * size, address_of(spare) + (GROUP + 1) * size
    while not stop[0]:
        ticket = atomic_add(address_of(tickets), 1)
        if ticket >= settings.epochs * batches:
            return
        state = mixed(mixed(np.uint64(settings.seed)) + np.uint64(ticket))
        count = _choose(corpus, settings.window, ticket % batches, state, vectors, lows, highs)
        tables = address_of(outputs), address_of(spare), size
        _plan(corpus, settings.negatives, mixed(state), vectors, count, tables, starts, lessons)
        for i in range(count):
            vectors[i] = address_of(inputs) + size * vectors[i]
        rate = np.float32(settings.learning_rate * (1 - ticket / (settings.epochs * batches)))
        for i in range(count):
            _fetch(vectors[i + _AHEAD + settings.window], size)
            for lesson in range(GROUP):
                _fetch(lessons[starts[i + _AHEAD] + lesson], size)
            first, end = (
                address_of(lessons) + 8 * starts[i],
                address_of(lessons) + 8 * starts[i + 1],
            )
            low, high = lows[i], highs[i]
            if not settings.is_cbow:
                for j in range(low, high - 1):
                    vector = vectors[np.uint64(j + (j >= i))]
                    _teach(vector, vector, first, end, size, rate, slopes)
            elif high - low > 1:
                share = np.float32(1 / (high - low - 1) if settings.averages else 1)
                for k in range(0, size, SINGLES_BYTES):
                    store(hidden + k, splat(np.float32(0)))
                    store(error + k, splat(np.float32(0)))
                for j in range(low, high - 1):
                    _add(hidden, vectors[np.uint64(j + (j >= i))], share, size)
                _teach(hidden, error, first, end, size, rate, slopes)
                for j in range(low, high - 1):
                    _add(vectors[np.uint64(j + (j >= i))], error, np.float32(1), size)


@part
def _choose(
    corpus: Corpus,
    window: int,
    batch: int,
    state: np.uint64,
    kept: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
) -> int:
    """Thin out the common words of a batch, and draw a window for each that is left."""
    place, end = batch * BATCH, min((batch + 1) * BATCH, len(corpus.codes))
    sentence, count = corpus.firsts[batch], 0
    while place < end:
        first, last = count, min(corpus.offsets[sentence + 1], end)
        for token in range(np.uint64(place), np.uint64(last)):
            word, draw = corpus.codes[token], mixed(state + token)
            kept[count] = word
            highs[count] = 1 + (np.int64(draw >> np.uint64(32)) * window >> 32)
            count += np.int64(draw & np.uint64(0xFFFFFFFF)) < corpus.keeps[np.uint32(word)]
        for i in range(first, count):
            lows[i], highs[i] = max(first, i - highs[i]), min(count, i + highs[i] + 1)
        place, sentence = last, sentence + 1
    return count


@part
def _plan(
    corpus: Corpus,
    negatives: int,
    state: np.uint64,
    kept: np.ndarray,
    count: int,
    tables: tuple[int, int, int],
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each token's lessons, in whole groups."""
    (outputs, padding, size), lessons, found = tables, words(address_of(out)), 0
    aliases, choices = int32s(address_of(corpus.aliases)), len(corpus.aliases)
    for i in range(count):
        word = kept[i]
        if negatives:
            lessons[found] = outputs + size * word + _YES
            for k in range(found + 1, found + 1 + negatives):
                draw = mixed(state + np.uint64(k))
                slot = np.int64(draw >> np.uint64(32)) * choices >> 32
                stays = np.int64(draw & np.uint64(0x7FFFFFFF)) < aliases[2 * slot]
                other = aliases[2 * slot + 1] + (slot - aliases[2 * slot + 1]) * stays
                lessons[k] = outputs + size * other + _NO if other != word else padding + _PADDING
            found += 1 + negatives
        else:
            for k in range(corpus.step_offsets[word], corpus.step_offsets[word + 1]):
                lessons[found] = outputs + size * (corpus.steps[k] >> 1) + (corpus.steps[k] & 1)
                found += 1
        while found % GROUP:
            lessons[found] = padding + size * (found % GROUP) + _PADDING
            found += 1
        starts[i + 1] = found


@inlined_part
def _fetch(vector: Any, size: int) -> None:
    for k in range(0, size, _CACHE_LINE):
        prefetch(vector + k)


@inlined_part
def _add(target: int, source: int, factor: np.float32, size: int) -> None:
    for k in range(0, size, SINGLES_BYTES):
        store(target + k, fused(splat(factor), load(source + k), load(target + k)))


@inlined_part
def _step(lesson: int, score: np.float32, rate: np.float32, slopes: np.ndarray) -> np.float32:
    place = score * np.float32(_STEPS_PER_UNIT) + np.float32(_MIDDLE + 0.5)
    # Written so that NaN lands in the table too.
    place = place if place > np.float32(0) else np.float32(0)
    place = place if place < np.float32(2 * _MIDDLE) else np.float32(2 * _MIDDLE)
    return rate * slopes[np.uint64(lesson & 3), np.uint32(place)]


@inlined_part
def _exchange(output: int, step: np.float32, given: Any, change: Any) -> Any:
    """Move a piece of an output towards the input's, and add its pull to the input's change."""
    before = load(output)
    store(output, fused(splat(step), given, before))
    return fused(splat(step), before, change)


@inlined_part
def _teach(
    source: int, target: int, first: int, end: int, size: int, rate: np.float32, slopes: np.ndarray
) -> None:
    """The lessons from `first` to `end` for the input at `source`, whose change `target` takes."""
    for group in range(first, end, 8 * GROUP):
        at = words(group)
        a, b, c, d, e, f = at[0] & -4, at[1] & -4, at[2] & -4, at[3] & -4, at[4] & -4, at[5] & -4
        sa = sb = sc = sd = se = sf = splat(np.float32(0))
        for k in range(0, size, SINGLES_BYTES):
            x = load(source + k)
            sa, sb = fused(x, load(a + k), sa), fused(x, load(b + k), sb)
            sc, sd = fused(x, load(c + k), sc), fused(x, load(d + k), sd)
            se, sf = fused(x, load(e + k), se), fused(x, load(f + k), sf)
        (ta, tb, tc, td), (te, tf, _, _) = totals(sa, sb, sc, sd), totals(se, sf, se, sf)
        ga, gb = _step(at[0], ta, rate, slopes), _step(at[1], tb, rate, slopes)
        gc, gd = _step(at[2], tc, rate, slopes), _step(at[3], td, rate, slopes)
        ge, gf = _step(at[4], te, rate, slopes), _step(at[5], tf, rate, slopes)
        for k in range(0, size, SINGLES_BYTES):
            x = load(source + k)
            change = _exchange(b + k, gb, x, _exchange(a + k, ga, x, load(target + k)))
            change = _exchange(d + k, gd, x, _exchange(c + k, gc, x, change))
            store(target + k, _exchange(f + k, gf, x, _exchange(e + k, ge, x, change)))
