"""The kernels of k-means: nearest centres, the sums of clusters, seeding and local search."""
