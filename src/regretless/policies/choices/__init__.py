"""What the policies over amounts and items draw from: bands, lists, and the prices of items."""
