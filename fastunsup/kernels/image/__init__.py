"""The kernels of image compression."""
