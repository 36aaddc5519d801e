"""Linear action values, and the rounds of policy iteration on them."""
