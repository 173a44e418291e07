"""The figures of `data stats`, as a dataset card shows them."""

import re

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.publishing.markdown import table
from soup_tui.engine.quality.commands.stats import StatsOptions, stats

# A smaller share is more often a mistake of the detector, on short or numeric rows.
_MIN_LANGUAGE_PERCENT = 10


class Statistics:
    """A dataset's lengths and languages. One of no known format has none."""

    def __init__(self, data: Dataset, progress: Progress) -> None:
        self._stats = stats.run(data, StatsOptions(), progress) if data.format and len(data) else None
        shares = self._stats.languages if self._stats else {}
        self.main_languages = [
            code
            for code, share in shares.items()
            if re.fullmatch("[a-z]{2}", code) and int(share.rstrip("%")) >= _MIN_LANGUAGE_PERCENT
        ]

    def blocks(self) -> list[str]:
        """Return a table and a paragraph, as Markdown."""
        if not self._stats or not self._stats.characters:
            return []
        measures = {
            "Turns": self._stats.turns,
            "Characters": self._stats.characters,
            "Prompt characters": self._stats.prompt_characters,
            "Reply characters": self._stats.reply_characters,
            "Tokens (estimated)": self._stats.tokens,
        }
        rows = [
            [name, *(f"{value:,}" for value in figures.values())]
            for name, figures in measures.items()
            if any(figures.values())
        ]
        sentences = [f"That is about {self._stats.total_tokens:,} tokens in all."]
        if self.main_languages:
            listed = ", ".join(self.main_languages)
            sentences.append(f"The main languages, as detected in a sample: {listed}.")
        return [table(["Per row", *self._stats.characters], rows), " ".join(sentences)]
