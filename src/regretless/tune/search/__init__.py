"""What the methods share: the unit cube, the history of trials, and the tree of cells."""
