"""A conversation with two models at once, prompted as they were trained."""
