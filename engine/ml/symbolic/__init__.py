"""Symbolic regression: formulas, their evolution, and the model."""
