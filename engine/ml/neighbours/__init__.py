"""Distances between rows, and the models that look for the nearest ones."""
