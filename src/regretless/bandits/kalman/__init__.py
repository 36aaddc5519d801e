"""A linear model with one variance a weight, whose every step costs O(non-zeros)."""
