"""What a policy is worth, and how sure that is. `docs/intervals.md` follows these modules."""
