"""Run a kernel on all threads, with a result that does not depend on their number."""
