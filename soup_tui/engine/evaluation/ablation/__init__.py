"""Ablation: short runs with a piece of curation, without it, and with random rows removed instead."""
