"""Comparing the windows of series by shape, whatever their level and scale."""
