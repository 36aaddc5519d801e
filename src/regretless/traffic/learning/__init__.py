"""How controllers are learned: the prices of the search, and the linear Q of the paper."""
