"""The kernels of NMF: the sweep over X, the steps on a factor, and the losses."""
