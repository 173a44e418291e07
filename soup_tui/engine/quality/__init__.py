"""Checks of a row's text, and the fixes for what they find. docs/quality.md lists them."""
