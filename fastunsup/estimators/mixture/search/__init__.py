"""The search for a mixture's start, on a sample. `outline.py` puts its parts together.

The floor is the least variance that a component may have in each column. The search does not clip
to it, but adds it to every covariance, and calls that the blur.
"""
