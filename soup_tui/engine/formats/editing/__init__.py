"""The ways in which `record_editing` puts a changed example back into its record."""
