"""Logs of model calls, read as conversations."""
