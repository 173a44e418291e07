"""Finds what generation, templating and scraping leave behind in a text."""
