"""Where a dataset came from: its sources, and every step since."""
