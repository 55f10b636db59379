"""Kernels over rows that are sorted by key and time: searches, frames and aggregates."""
