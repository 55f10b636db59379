"""Kernels, models and plots: arrays in, arrays out."""
