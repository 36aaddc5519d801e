"""Columns to feature rows."""
