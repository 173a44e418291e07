"""What a test case expects: its reference text, its option, its label or its JSON."""
