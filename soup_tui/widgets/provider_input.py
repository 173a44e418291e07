"""A form's field for a provider or a judge, which offers the providers that the user has saved."""

from textual.suggester import SuggestFromList

from soup_tui.display.cells import drawable_line
from soup_tui.engine.inference.saved_providers import SavedProvider, usable_providers
from soup_tui.widgets.text_input import TextInput


class ProviderInput(TextInput):
    """Takes any text. The right arrow completes a saved name, and then steps through the others."""

    def __init__(self) -> None:
        self._saved = usable_providers()
        placeholder = f"→ {', '.join(self._saved)}" if self._saved else ""
        suggester = SuggestFromList(self._saved, case_sensitive=False)
        super().__init__(placeholder=placeholder, compact=True, suggester=suggester)

    @property
    def chosen(self) -> SavedProvider | None:
        """The saved provider that the text names."""
        typed = self.value.strip().lower()
        return next((saved for name, saved in self._saved.items() if name.lower() == typed), None)

    @property
    def offer(self) -> str:
        """For the form's help line: what the chosen name stands for, or else the names to choose from."""
        if saved := self.chosen:
            facts = filter(None, [saved.provider, saved.model, saved.base_url])
            return drawable_line(f"{self.value.strip()} is {' · '.join(facts)}. → picks the next.")
        return f"→ picks a saved provider: {', '.join(self._saved)}." if self._saved else ""

    def action_cursor_right(self, select: bool = False) -> None:
        choices = ["", *self._saved]
        if select or not self.cursor_at_end or self.value not in choices:
            super().action_cursor_right(select)
            return
        self.value = choices[(choices.index(self.value) + 1) % len(choices)]
        self.cursor_position = len(self.value)
