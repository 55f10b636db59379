"""The callbacks through which DuckDB runs our scans and functions."""
