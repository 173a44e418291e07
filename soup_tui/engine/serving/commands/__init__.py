"""The commands that export a model and verify a server."""
