"""Choosing rows: topics, samples, the best subset for a budget, and splits that do not leak."""
