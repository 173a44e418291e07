"""Progress, child processes and the batch map."""
