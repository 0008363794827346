"""Plain passes over an array: its range, its transpose, and what dense and sparse rows share."""
