"""The records that the kernels of trees share. A field that names an array holds its address."""

from ...jit import part
from ...memory import realloc, words
from .machine import Int32, accessor, dtype_of

# Criteria. Gini is the squared error of the classes' indicators, and NEWTON is boosting's gain.
SQUARES, ENTROPY, MISCLASSIFICATION, ABSOLUTE, NEWTON = range(5)
# Split rules: the best way to cut in two, a random way, or a branch for each value.
BEST, RANDOM, EACH = range(3)
# The branch of a NULL, if it takes them all.
ALL = -1
TASK_ROWS = 4096


class Split:
    """What a walk reads of a node. A leaf is its own child, and has an infinite threshold."""

    # NaN if the node has routes.
    threshold: float
    feature: Int32
    # The first one. The others follow it. Nodes and routes are counted from their tree's first.
    child: Int32


class Note:
    """The rest of a node, but for its values."""

    branches: Int32
    null_branch: Int32
    first_route: Int32
    routes: Int32
    weight: float
    rows: float
    impurity: float
    # By how much its split lowers the weight times the impurity.
    gain: float


class Route:
    """The branch of one value. Those of a node ascend."""

    value: float
    branch: int


class Start:
    """Where a tree's nodes and routes begin, and its share in a prediction."""

    node: int
    route: int
    factor: float


class Node:
    """What is kept of a node while its tree grows."""

    # Its range among the entries, and the end of all the entries then in use.
    start: int
    count: int
    top: int
    depth: int
    # If not 0, its histogram of all features. With `sibling`, it is still that of the parent.
    histogram: int
    sibling: int
    # The root is its own.
    parent: int
    # If not 0, its block of sorted keys, and whether its children have theirs.
    keys: int
    is_sifted: int
    # The sums of the hessians and of the negative gradients, for NEWTON.
    weight: float
    total: float


class Choice:
    """The best split that a search has found."""

    node: int
    # -1 if there is none.
    feature: int
    merit: float
    gain: float
    branches: int
    # The codes that the node holds, the place of the last that goes left, it, and the next.
    codes: int
    position: int
    cut: int
    next: int
    has_nulls: int
    null_branch: int
    first_route: int
    left_weight: float
    left_total: float


class Bench:
    """One thread's room to try a feature. `sums` and `seen` are zeros between uses."""

    sums: int
    seen: int
    # The codes that the node holds, as 16 bits each, with a spare place before them.
    order: int
    # The code of each of the node's entries.
    codes: int
    keys: int
    # The lanes of the rows that are not NULL, and of the two sides of a split.
    known: int
    left: int
    right: int


class Grower:
    """How trees are grown, on what, and what has been grown."""

    criterion: int
    # Turns the squares that a split explains into its gain.
    scale: float
    penalty: float
    classes: int
    # The values of a node. Two classes need only one, the share of the second.
    outputs: int
    # The sums of a bin: its weight, one for each output, and its rows if those are not its weight.
    lanes: int
    number_rule: int
    category_rule: int
    by_ratio: int
    # Whether `plain_cut` is all that a number without NULLs needs.
    is_plain: int
    # Whether a row can weigh other than 1, or than the times that it was drawn.
    is_weighted: int
    features_tried: int
    max_depth: int
    max_leaves: int
    is_best_first: int
    min_split: float
    min_leaf: float
    min_gain: float
    seed: int

    # Callbacks. Those that the fit does not need are 0, and are not compiled.
    grow: int
    examine: int
    judge: int
    arrange: int
    deviations: int
    divide: int
    sift: int
    scatter: int
    fill: int
    search_sorted: int
    sum_upwards: int
    team: int
    members: int
    stop: int
    progress: int

    # One group's rows.
    rows: int
    width: int
    features: int
    target: int
    weights: int
    categories: int
    by_row: int
    bytes_by_row: int
    by_column: int
    column_length: int
    # For each feature, its number of bins, which is also the code of NULL, and its first slot.
    sizes: int
    slots: int
    # For each slot, the lowest and the highest value of the bin.
    edges: int
    # For each row, its weight and its target, or its hessian and its negative gradient.
    examples: int

    # The rows of the nodes. An entry is a 32-bit row, then its share of that row as a float.
    entries: int
    top: int
    lefts: int
    rights: int
    task_counts: int
    branch_of: int
    shuffled: int
    benches: int
    choices: int
    histograms: int
    histogram_count: int
    histogram_bytes: int
    # One for each member but the first, and how many members fill the histogram at hand.
    partial_histograms: int
    parts: int
    # Whether some feature has too many bins for those.
    has_wide_features: int
    # The codes that fit a byte, in order.
    ascending: int
    free_histograms: int
    free_count: int

    # For `presorted.py`: the most rows of a node, or 0, in this group and in any.
    sorted_rows: int
    most_sorted_rows: int
    # Whether two rows share a code of some feature.
    has_ties: int
    keys: int
    # For each key of a node, the gain of a cut after it, and each feature's highest.
    gains: int
    best_gains: int
    # The entry whose row has the number 0. For each number: its example, its pair, and its side.
    first_sorted: int
    numbered: int
    numbered_pairs: int
    sides: int

    # The node at hand. `pairs` has each entry's weight and its weighted target, or its class.
    node: int
    stream: int
    node_seed: int
    pairs: int
    totals: int
    # What `pairs` has taken off each target.
    centre: float
    # Gains that differ by less than this are equal, and one of `perfect` cannot be beaten.
    tolerance: float
    perfect: float
    least_gain: float
    first_tried: int
    last_tried: int
    task_features: int
    # If not 0, one more than the only feature to try, whose histogram is complete.
    chosen: int

    # These grow by `widened`. The first two are of the tree at hand.
    nodes: int
    frontier: int
    splits: int
    notes: int
    values: int
    routes: int
    starts: int
    trees: int
    # The nodes of the finished trees, and of the tree at hand; the routes of them all.
    node_count: int
    size: int
    route_count: int
    is_out_of_memory: int


split_at, note_at = accessor(Split), accessor(Note)
route_at, start_at = accessor(Route), accessor(Start)
node_at, choice_at = accessor(Node), accessor(Choice)
bench_at, grower_at = accessor(Bench), accessor(Grower)
SPLIT_BYTES, NOTE_BYTES, ROUTE_BYTES, START_BYTES, NODE_BYTES, CHOICE_BYTES = (
    dtype_of(record).itemsize for record in (Split, Note, Route, Start, Node, Choice)
)
BENCH_BYTES = dtype_of(Bench).itemsize
# A growing array is led by its size.
HEADER_BYTES = 16


@part
def widened(g: Grower, address: int, size: int) -> int:
    """The array at `address`, or a new one for 0, with room for `size` bytes."""
    if address and size <= words(address - HEADER_BYTES)[0]:
        return address
    block = realloc(address and address - HEADER_BYTES, HEADER_BYTES + 2 * size)
    if not block:
        g.is_out_of_memory = True
        return address
    words(block)[0] = 2 * size
    return block + HEADER_BYTES
