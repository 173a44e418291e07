"""The built-in checks. Each module here lists some as CHECKS, so adding a family is adding a file."""
