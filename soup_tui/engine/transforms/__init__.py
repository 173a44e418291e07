"""The built-in bulk changes of `data transform`."""
