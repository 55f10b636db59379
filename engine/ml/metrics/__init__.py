"""How good predictions are. Each metric is an aggregate of the actual and the predicted values."""
