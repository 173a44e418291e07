"""Reads the answer out of a reply or a reference: a label, a choice, a number, JSON, or a loop."""
