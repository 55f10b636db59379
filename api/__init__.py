"""What users call: `Database`, `Table`, the data sets and the command line."""
