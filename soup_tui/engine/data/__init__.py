"""Files to records, and records to Examples."""
