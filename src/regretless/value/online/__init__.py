"""The machinery of the learners that take one step a row."""
