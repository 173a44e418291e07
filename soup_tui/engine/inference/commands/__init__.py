"""The command that manages saved providers."""
