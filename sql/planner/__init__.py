"""What is done to a statement before DuckDB sees it."""
