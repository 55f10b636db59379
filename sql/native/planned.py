"""The two functions through which the planner calls whatever DuckDB does not know by name.

Functions can be registered only while a database opens, and users define theirs at any time.
"""

from .logical import HIDDEN

SCALAR, AGGREGATE = "splaydb_scalar", "splaydb_aggregate"
# The argument that names what is called: a user's function, or one of those below.
CALLED = f"{HIDDEN}function"
ROW_VALUE = f"{HIDDEN}row value"
# A constant argument, for a window function that is given no column.
FILLER = f"{HIDDEN}filler"
# Two more functions, which `lending` explains.
LEND, REDEEM = "splaydb_lend", "splaydb_redeem"
# Goes before the name of an option that is not a constant, and comes as its text.
VARYING = f"{HIDDEN}varying "
