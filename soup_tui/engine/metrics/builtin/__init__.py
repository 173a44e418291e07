"""The built-in metrics, one family to a module."""
