"""From a log or arrays to demonstrations in a model, and the features of their rewards."""
