"""The model card of a run, and of its exports."""
