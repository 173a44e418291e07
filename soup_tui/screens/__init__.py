"""The screens, their dialogs, and the state that they share."""
