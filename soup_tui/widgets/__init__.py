"""Widgets. They draw styled text through the line API, so dataset text never meets Textual's markup."""
