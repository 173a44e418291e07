"""Human review: queues, verdicts, agreement, results and the preference linter."""
