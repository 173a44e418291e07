"""Active learning: which rows to review next, by their scores or by a model that learns from verdicts."""
