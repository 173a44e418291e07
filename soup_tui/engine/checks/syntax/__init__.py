"""Finds code and JSON in replies that do not parse. Nothing is ever run."""
