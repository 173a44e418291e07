"""Finds the rows that contain a benchmark's question, whatever answer they give."""
