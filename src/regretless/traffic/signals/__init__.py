"""A network as its signals see it, the limits on their timing, and the base of the controllers."""
