"""Rows that a model writes: providers, the resumable job, the judge, and what to ask for."""
