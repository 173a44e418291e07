"""Training configs and detached runs."""
