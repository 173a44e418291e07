"""Finds names, places and other personal data with a token classifier, which runs in a child process."""

import re
from collections.abc import Collection, Iterable

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.text import clip, safe
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.token_classifier import Entity, find_entities, token_labels
from soup_tui.engine.privacy.code_context import is_identifier
from soup_tui.engine.privacy.detection import find_pii, is_data_uri
from soup_tui.engine.privacy.entity_labels import entity_type, kind_of_label
from soup_tui.engine.privacy.hits import ALL_KINDS, Confidence, Hit, placeholder
from soup_tui.engine.privacy.spelling import PlainText

DEFAULT_MODEL = "dslim/bert-base-NER"
_MAX_LABEL_CHARACTERS = 120
_STOCK_NAME = re.compile(
    r"(?:john|jane) (?:doe|roe)|doe|joe bloggs|(?:max|erika) mustermann|anytown|your name", re.IGNORECASE
)
_JSON_PUNCTUATION = re.compile(r'["{}\[\]\\]')
_PLACEHOLDER = re.compile("|".join(re.escape(placeholder(kind)) for kind in ALL_KINDS))


def _without_json_punctuation(text: str) -> str:
    """A text of the same length. Amid quotes and braces, a model that knows prose takes names for places."""
    return _JSON_PUNCTUATION.sub("\n", text) if '":' in text else text


class PiiModel:
    """A token classifier whose labels are read as kinds of personal data."""

    def __init__(self, process: ModelProcess, name: str, threshold: float) -> None:
        self._process = process
        self._name = name
        self._threshold = threshold
        labels = process.run(token_labels, name)
        self._labels_by_kind: dict[str, list[int]] = {}
        for index, label in enumerate(labels):
            if kind := kind_of_label(label):
                self._labels_by_kind.setdefault(kind, []).append(index)
        unused = {entity_type(label) for label in labels if not kind_of_label(label)} - {"O"}
        self.unused_labels = clip(safe(", ".join(sorted(unused))), _MAX_LABEL_CHARACTERS)
        if not self._labels_by_kind:
            raise InputError(
                f"{name} has no label for personal data: its labels are {self.unused_labels or 'O'}. "
                f"Name a model with labels such as PER and LOC, as {DEFAULT_MODEL} has."
            )

    @property
    def kinds(self) -> Collection[str]:
        return self._labels_by_kind.keys()

    def hits(self, texts: Iterable[str]) -> dict[str, list[Hit]]:
        """The hits in each distinct text that has any."""
        plain = {
            text: PlainText(text) for text in dict.fromkeys(texts) if text.strip() and not is_data_uri(text)
        }
        if not plain:
            return {}
        groups = list(self._labels_by_kind.values())
        plain_texts = [_without_json_punctuation(each.text) for each in plain.values()]
        found = self._process.run(find_entities, self._name, plain_texts, groups, self._threshold)
        return {
            text: [plain_text.in_original(hit) for hit in self._as_hits(plain_text.text, entities)]
            for (text, plain_text), entities in zip(plain.items(), found, strict=True)
            if entities
        }

    def _as_hits(self, text: str, entities: list[Entity]) -> list[Hit]:
        # The patterns have the last word on what they match, so that example.com stays an example.
        settled = [(hit.start, hit.end) for hit in find_pii(text)]
        settled += (match.span() for match in _PLACEHOLDER.finditer(text))
        taken = {offset for start, end in settled for offset in range(start, end)}
        kinds = list(self.kinds)
        hits = []
        for group, start, end in entities:
            value = text[start:end]
            is_initial = len(value) == 1 and value.isascii()
            if is_initial or taken.issuperset(range(start, end)) or is_identifier(text, start, end):
                continue
            confidence = Confidence.DOUBTFUL if _STOCK_NAME.fullmatch(value) else Confidence.PERSONAL
            hits.append(Hit(kinds[group], start, end, confidence))
        return hits
