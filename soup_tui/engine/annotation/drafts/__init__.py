"""One row while a person edits it. The app's edit dialog only shows a RowDraft and sends it keys."""
