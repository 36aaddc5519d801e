"""Actions that are amounts, such as prices or doses."""
