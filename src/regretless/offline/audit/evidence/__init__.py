"""What the checks share: the sample that they look at, its columns, and the statistics."""
