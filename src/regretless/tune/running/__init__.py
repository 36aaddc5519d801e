"""Run the trials of a study: in turn, on threads, in processes or on a cluster."""
