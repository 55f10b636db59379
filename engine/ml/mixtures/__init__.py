"""Soft clusters, by expectation and maximisation."""
