"""A log as folds of batches, wherever they are held."""
