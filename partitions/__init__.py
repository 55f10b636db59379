"""The store: its format, its catalog, writing, reading and loading files."""
