"""Compares a running server with a run: its prompts, its replies and where they stop."""
