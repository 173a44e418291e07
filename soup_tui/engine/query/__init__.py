"""Finding rows: search, SQL filters, sorting and distributions."""
