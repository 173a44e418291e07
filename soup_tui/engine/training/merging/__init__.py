"""Writes a run's whole weights, with any adapter merged in."""
