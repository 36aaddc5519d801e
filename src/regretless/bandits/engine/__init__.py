"""What runs a model: the loop over rounds, the random draws, and the rules that methods share."""
