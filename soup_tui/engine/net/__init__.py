"""Requests to other machines: with a deadline, a size limit and no redirects."""
