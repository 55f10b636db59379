"""Running the parts of a query that the order of the rows makes cheap, a batch at a time."""
