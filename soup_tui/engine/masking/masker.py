"""The Masker, which alone applies a chat template: for training labels, previews and inference prompts."""

import copy
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.core.options import build
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset_record import DatasetRecord
from soup_tui.engine.data.row import Row, example_of
from soup_tui.engine.formats.dialects.hermes_writing import with_tool_tags
from soup_tui.engine.formats.example import Example, Kind, Turns
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.formats.usability import issues_of
from soup_tui.engine.masking.chat_renderer import ChatRenderer, TrainingText
from soup_tui.engine.masking.encoded import Encoded, EncodedRow
from soup_tui.engine.masking.instruction_templates import ADDS_BOS
from soup_tui.engine.masking.labeling import Labeler
from soup_tui.engine.masking.named_templates import read_template
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.masking.template import Message, Template, as_message, split_variables
from soup_tui.engine.masking.tokenizer import load_tokenizer, without_surrogates
from soup_tui.engine.masking.training_text import TextBuilder

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

_NEVER_MATCHES = "(?!)"
# Every row may have other template variables.
_MAX_RENDERERS = 64


class NoTemplateError(InputError):
    """A conversation has to be rendered, and neither the model nor the options have a chat template."""


class Masker:
    """Encodes rows as token ids and labels, with a model's tokenizer and chat template.

    `model` is a Hub name, a folder or a tokenizer. The other keywords are the fields of MaskOptions.
    """

    def __init__(
        self,
        model: "str | os.PathLike[str] | PreTrainedTokenizerFast",
        chat_template: str | None = None,
        max_length: int | None = None,
        **options: object,
    ) -> None:
        self.options = build(
            MaskOptions, {"chat_template": chat_template, "max_length": max_length, **options}
        )
        self.tokenizer = load_tokenizer(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
        self.name: str = self.tokenizer.name_or_path or "The tokenizer"
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise InputError(
                f"{self.name} has no fast tokenizer, which is needed for token offsets. "
                "Choose a model that has a tokenizer.json."
            )
        self.first_new_token = len(self.tokenizer)
        if self.options.add_new_tokens or self.options.new_special_tokens:
            self.tokenizer = copy.deepcopy(self.tokenizer)
            self.tokenizer.add_tokens(list(self.options.add_new_tokens))
            self.tokenizer.add_tokens(list(self.options.new_special_tokens), special_tokens=True)
        self._labeler = Labeler(self.tokenizer, self.options)
        # The Jinja source that replaces the model's own template, if the options name one.
        self.template = self.options.chat_template and read_template(self.options.chat_template)
        if self.template and ADDS_BOS in self.template:
            self.template = f"{{% set {ADDS_BOS} = {self._labeler.adds_bos} %}}{self.template}"
        self._renderers: dict[tuple[bool, str], ChatRenderer] = {}

        self.backend = self._labeler.backend
        self.added_tokens = self._labeler.added_tokens
        self.stop_ids = self._labeler.stop_ids
        self.control_tokens = self._labeler.special_stop_tokens
        self._special_tokens = _pattern_for(self.control_tokens)
        self._text_builder = TextBuilder(self.options, self.renderer, has_template=self.has_template)

    @property
    def has_template(self) -> bool:
        """Whether the options or the model give a chat template."""
        return bool(self.template or self.tokenizer.chat_template)

    def encode(self, row: Mapping[str, object] | Row | Example, side: str = "chosen") -> Encoded:
        """Encode one record. For a preference pair, `side` is "chosen" or "rejected"."""
        if side not in ("chosen", "rejected"):
            raise InputError(f"side must be chosen or rejected, not {side!r}.")
        sequences = self.encode_all(row)
        if example_of(row).kind is Kind.PREFERENCE:
            return sequences[1] if side == "rejected" else sequences[0]
        if len(sequences) > 1:
            raise InputError(
                f"With sequence_per_reply this row has {len(sequences)} sequences. Use encode_all."
            )
        return sequences[0]

    def encode_all(self, row: Mapping[str, object] | Row | Example) -> list[Encoded]:
        """Encode one record as all of its sequences: both sides of a pair, or one for each reply."""
        example = example_of(row)
        reader = row.reader if isinstance(row, DatasetRecord) else Reader()
        issues = row.issues if isinstance(row, Row) else issues_of(example) + reader.unread_issues(example)
        [encoded] = self.encode_examples([(example, issues)])
        if not encoded.sides:
            cause = next((issue for issue in reversed(encoded.issues) if issue.blocking), encoded.issues[-1])
            raise RowError(cause.check, cause.reason)
        return encoded.sides

    def encode_rows(self, rows: Iterable[Row]) -> list[EncodedRow]:
        """Encode a batch of rows.

        One that cannot be rendered gets issues and no sides, and does not raise.
        """
        return self.encode_examples([(row.example, row.issues) for row in rows])

    def encode_examples(self, examples: Sequence[tuple[Example | None, list[Issue]]]) -> list[EncodedRow]:
        """Encode a batch of examples, each given with the issues that were found while reading it."""
        built = [self._build_texts(example, list(issues)) for example, issues in examples]
        encodings = iter(self._labeler.tokenize([side for sides, _ in built for side in sides]))
        rows = []
        for (example, _), (sides, issues) in zip(examples, built, strict=True):
            if example and example.tokens:
                rows.append(self._labeler.label_pretokenized(example, example.tokens, issues))
            else:
                encoded = [self._labeler.label(side, next(encodings), list(issues)) for side in sides]
                if not encoded:
                    rows.append(EncodedRow([], issues))
                elif example and example.kind is Kind.PREFERENCE:
                    rows.append(EncodedRow.from_pair(*encoded))
                else:
                    rows.append(EncodedRow.from_sequences(encoded))
        return rows

    def render(self, messages: list[Message], *, add_generation_prompt: bool = False) -> str:
        """Render messages as text, with the same template as training uses."""
        if not self.has_template:
            raise NoTemplateError(f"{self.name} has no chat template. Use an instruction-tuned model.")
        try:
            variables, attachments = split_variables(self.options.template_variables)
            template = self.renderer(bool(attachments.tools), variables).template
            return template.render(messages, attachments, add_generation_prompt=add_generation_prompt)
        except RowError as error:
            raise InputError(
                f"The chat template of {self.name} cannot render these messages: {error}. "
                "Change the messages, or use another model."
            ) from error

    def encode_prompt(self, prompt: list[Message] | str) -> list[int]:
        """The token ids to generate from: messages with the generation prompt, or raw text to continue."""
        if isinstance(prompt, str):
            return list(self.tokenizer(without_surrogates(prompt))["input_ids"])
        text = self.render(prompt, add_generation_prompt=True)
        if self.options.tokenize_separately:
            return self._labeler.tokenize_in_pieces(without_surrogates(text), []).ids
        # The template has already written any BOS token.
        return list(self.tokenizer(without_surrogates(text), add_special_tokens=False)["input_ids"])

    def encode_for_reward_model(self, prompt: Turns, reply: Turns, max_length: int) -> dict[str, list[int]]:
        """A reward model's inputs for one reply. A long text is truncated on the left, to keep the reply.

        A model without a chat template is a cross-encoder, which takes the two as a sentence pair.
        """
        if self.has_template:
            texts = [self.render([as_message(turn) for turn in prompt + reply])]
        else:
            texts = ["\n".join(turn.text for turn in turns) for turns in (prompt, reply)]
        inputs = self._left_truncating_tokenizer(
            *texts,
            add_special_tokens=not self.has_template,
            truncation=True,
            max_length=min(self.tokenizer.model_max_length, max_length),
        )
        return dict(inputs)

    @cached_property
    def _left_truncating_tokenizer(self) -> "PreTrainedTokenizerFast":
        """A copy, because truncating changes a tokenizer's state, which is part of the token cache's key."""
        tokenizer = copy.deepcopy(self.tokenizer)
        tokenizer.truncation_side = "left"
        return tokenizer

    def renderer(self, has_tools: bool, variables: Record) -> ChatRenderer:
        """The renderer for these template variables. A model may have a separate template for tools."""
        key = (has_tools, repr(variables))
        if key not in self._renderers:
            if not self.has_template:
                raise NoTemplateError(
                    f"{self.name} has no chat template. Use its instruct model, or set "
                    f"{option_name('chat_template')} to plain (which needs no new tokens), "
                    "a Jinja file or another model's name."
                )
            if len(self._renderers) == _MAX_RENDERERS:
                self._renderers.clear()
            source = self.template or self.tokenizer.get_chat_template(tools=[] if has_tools else None)
            template = Template(source, self.tokenizer.special_tokens_map | variables)
            eos_token = self.tokenizer.eos_token or ""
            self._renderers[key] = ChatRenderer(template, self.options, self._special_tokens, eos_token)
        return self._renderers[key]

    def _build_texts(
        self, example: Example | None, issues: list[Issue]
    ) -> tuple[list[TrainingText], list[Issue]]:
        """The texts to tokenize for an example, and all of its issues so far."""
        if example is None or example.tokens or any(issue.check == "invalid_text" for issue in issues):
            return [], issues
        if example.had_tool_tags and not self.renderer(True, {}).template.uses("tool_calls"):
            example = with_tool_tags(example)
        try:
            sides = self._text_builder.build(example, issues)
        except RowError as error:
            return [], [*issues, error.issue]

        contents = [turn.reasoning + turn.text for turn in example.all_turns]
        if not sides[0].templated and self.tokenizer.eos_token:
            # Without a template, a final EOS is the one that would be added anyway.
            contents[-1] = contents[-1].removesuffix(self.tokenizer.eos_token)
        for content in contents:
            if special_token := self._special_tokens.search(content):
                reason = f"the text contains the special token {special_token[0]}"
                issues.append(Issue("control_tokens", reason, blocking=False))
                break
        return sides, list(dict.fromkeys(issues))


def _pattern_for(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern that matches any of these texts literally, and prefers the longest."""
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or _NEVER_MATCHES)
