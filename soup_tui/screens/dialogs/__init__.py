"""Dialogs. Each is given a function to call with its answer, and stays open if that refuses it."""
