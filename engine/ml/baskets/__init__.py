"""What often occurs together, or in turn."""
