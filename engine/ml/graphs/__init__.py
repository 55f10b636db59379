"""Graphs, given as lists of edges."""
