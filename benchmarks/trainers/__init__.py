"""Our trainer and TRL's, set up to train the same rows in the same steps."""
