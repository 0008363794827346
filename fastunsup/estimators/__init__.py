"""The estimators: thin Python that validates, runs the loop and stores the results."""
