"""What the tabular and the continuous learners share: counts of steps, and the score of a run."""
