"""The logged policy, estimated from its choices."""
