"""The commands that describe and publish a dataset."""
