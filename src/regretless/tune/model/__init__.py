"""A Gaussian process of bounded size, which guides a search and recommends its answer."""
