"""Learn a small decision tree as the policy: bin the columns, search, prune, and judge."""
