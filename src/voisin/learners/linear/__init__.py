"""Models that add up one term for each column: least squares, gradient descent and logistic regression."""
