"""What bandits would have earned, from a log of the choices of another policy."""
