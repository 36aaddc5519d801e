"""Linear value estimation."""
