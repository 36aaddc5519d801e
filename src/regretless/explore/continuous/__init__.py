"""The machinery of `AdaptiveUCRL`, whose states and actions lie in boxes."""
