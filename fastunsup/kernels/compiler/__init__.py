"""How kernels are compiled and cached. No other folder imports the internals of Numba."""
