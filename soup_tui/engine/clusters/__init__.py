"""Groups of rows that are about the same thing."""
