"""A detector for each family of personal data. Each yields hits in a text that is spelled plainly."""
