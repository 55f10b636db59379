"""Models of documents and of other sequences of tokens."""
