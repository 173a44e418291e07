"""Leads from a model's failures to the training rows that may have caused them. It is a heuristic."""
