"""Actions that are items with features, shown singly or in ranked lists."""
