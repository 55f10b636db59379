"""Models of ratings, and factorisation machines."""
