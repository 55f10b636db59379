"""Linear models: least squares and its penalised forms, logistic regression, the perceptron."""
