"""The forms that a model may come in, each turned into the keywords of `MDP`."""
