"""The search for a mixture's start, on a sample. `outline.py` puts its parts together."""
