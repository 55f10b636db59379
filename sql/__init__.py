"""SQL over the store: the DuckDB bridge and the planner."""
