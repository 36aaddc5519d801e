"""Learn a policy once for each fold that is held out, and combine them."""
