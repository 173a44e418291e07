"""Compares the tool calls of a row with its tool definitions and its tool results."""
