"""Linear models of a `Design`, fitted from sums that add up over shards."""
