"""A model of the reward of many items, in which what is learned of one carries to those like it."""
