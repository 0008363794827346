"""The arithmetic: arrays in, arrays out, with no validation and no I/O.

A module's public functions allocate the outputs, cut the rows into tasks and launch its
compiled workers. Statistics come back as float64 sums that add up across blocks of rows.
"""
