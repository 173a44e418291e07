"""Texts as vectors of their meaning. The model runs in a process of its own, and what it gives is cached."""
