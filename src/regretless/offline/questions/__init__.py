"""What an analyst asks after the verdict: against what, at what cost, for whom, and how surely."""
