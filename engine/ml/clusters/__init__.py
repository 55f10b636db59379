"""Clustering: about centres, by merging, by a graph and by density."""
