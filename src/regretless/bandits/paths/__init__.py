"""The machinery of `ShortestPath`: its graph, its weights over paths, and its rules."""
