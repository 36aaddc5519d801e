"""The machinery that fits rewards: soft planning, losses, their derivatives and the search."""
