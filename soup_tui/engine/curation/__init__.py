"""Decisions about rows, and the journal that keeps them."""
