"""The machinery of the learners whose states and actions are whole numbers."""
