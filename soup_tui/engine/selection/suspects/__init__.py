"""Estimates which rows are wrong: replies that do not fit, wrong labels and flipped pairs."""
