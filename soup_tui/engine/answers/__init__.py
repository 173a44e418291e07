"""Reads the answer out of a text: a number, a formula, a choice or a label. Metrics and checks share it."""
