"""The two simulators, a compiled grid and SUMO, and the step in which a controller acts."""
