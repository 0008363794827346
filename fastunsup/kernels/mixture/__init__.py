"""The kernels of Gaussian mixtures: densities, and the pass of EM over the rows."""
