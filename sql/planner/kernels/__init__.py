"""Recognising the parts of a query that flows can run, and putting flows in their place."""
