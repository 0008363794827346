"""Linear algebra that several models need: products, moments, factors and least squares."""
