"""The precision of every check on real datasets."""
