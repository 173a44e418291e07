"""Metrics: functions from a model's prediction and its row to a number, and their confidence intervals."""
