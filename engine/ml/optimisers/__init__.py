"""The optimisers that linear models and networks share."""
