"""Exports a run's model, and checks that a server runs it as it was trained."""
