"""A Gaussian process of bounded size, which values the points that the tree puts forward."""
