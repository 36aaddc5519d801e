"""What a policy is worth, and how sure that is, as `docs/analysts/intervals.md` describes."""
