"""The options that decide a row's labels, and a cached Masker for each set of them."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.key_values import KeyValues
from soup_tui.engine.core.options import option
from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.tokenizer import load_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from soup_tui.engine.masking.masker import Masker

# The cost of masking a row relative to reading it, which decides when more processes are worth starting.
# It allows for the second that each process spends loading its tokenizer.
MASKING_COST = 4
# How many rows go to the tokenizer in one batch.
ROWS_AT_ONCE = 256
# These say what is rendered, so they are not for chat_template_kwargs to set.
RESERVED_VARIABLES = frozenset(
    {
        "messages",
        "conversations",
        "chat_template",
        "add_generation_prompt",
        "continue_final_message",
        "return_assistant_tokens_mask",
    }
)


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    """How rows are rendered, truncated and masked, for any model."""

    chat_template: str | None = option(
        "Use this chat template instead of the model's own: a Jinja file, a name such as chatml or plain, "
        "or another model.",
        None,
    )
    chat_template_kwargs: KeyValues | None = option(
        "Variables for the chat template, as JSON or as enable_thinking=false,reasoning_effort=low. "
        "A row's own chat_template_kwargs override them.",
        None,
    )
    max_length: int | None = option(
        "Truncate each row to this many tokens.", 2048, minimum=1, maximum=1_048_576
    )
    drop_long_rows: bool = option(
        "Leave out a row that is longer than max_length, instead of truncating it.", False
    )
    train_on_responses_only: bool | None = option(
        "Train only on assistant replies, which is the default. Turn it off to train on every token.", None
    )
    train_on_messages_with_train_field: bool = option(
        "Let each message's train field decide whether it is trained, whatever its role.", False
    )
    mask_history: bool = option("Train only on the last reply of a conversation.", False)
    mask_empty_think: bool = option(
        "Mask the empty think block that a template puts before a reply that has no reasoning.", False
    )
    sequence_per_reply: bool = option(
        "Train each reply in the context that it would have at inference, as a sequence of its own where the "
        "template strips earlier reasoning.",
        False,
    )
    reasoning_format: Literal["auto", "field", "inline"] = option(
        "How the template gets reasoning: as reasoning_content, or as an inline <think> block. With auto it "
        "stays as the row has it, unless that would give two think blocks.",
        "auto",
    )
    completions_as_chat: bool = option(
        "Render prompt and completion rows with the chat template, as a user message and its reply.", False
    )
    train_on_eot: bool = option(
        "Also train the end-of-turn token when the template's generation markers exclude it.", False
    )
    tokenize_separately: bool = option(
        "Tokenize each reply apart from the text before it, as Axolotl does with Alpaca rows.", False
    )
    add_new_tokens: tuple[str, ...] = option("Tokens to add to the vocabulary.", ())
    new_special_tokens: tuple[str, ...] = option("Special tokens to add to the vocabulary.", ())

    def __post_init__(self) -> None:
        # These are also keys of soup.yaml, so the messages use the names that flags and keys share.
        if self.train_on_messages_with_train_field and (self.train_on_responses_only or self.mask_history):
            other = "mask_history" if self.mask_history else "train_on_responses_only"
            raise InputError(
                f"train_on_messages_with_train_field and {other} cannot both decide what is trained. "
                "Turn one of them off."
            )
        if self.mask_history and self.trains_everything:
            raise InputError(
                "mask_history needs train_on_responses_only, as otherwise every token is trained. "
                "Turn that on, or turn mask_history off."
            )
        if self.sequence_per_reply and self.trains_everything:
            raise InputError(
                "sequence_per_reply needs train_on_responses_only, as otherwise the earlier turns would be "
                "trained many times. Turn one of them off."
            )
        for name in sorted(self.template_variables.keys() & RESERVED_VARIABLES):
            raise InputError(
                f"chat_template_kwargs cannot set {name}, which the masker sets itself. Remove it."
            )
        if "" in (*self.add_new_tokens, *self.new_special_tokens):
            raise InputError(
                "A new token cannot be empty. Remove the empty entry from add_new_tokens or "
                "new_special_tokens."
            )

    @property
    def template_variables(self) -> Record:
        return dict(json.loads(self.chat_template_kwargs or "{}"))

    @property
    def trains_everything(self) -> bool:
        """Whether prompts are trained too, so that nothing is masked."""
        return self.train_on_responses_only is False and not self.train_on_messages_with_train_field


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The model whose tokenizer is used. It is a class of its own so that the option is listed first."""

    model: str = option("A Hub name or a folder with the model's tokenizer.", short="-m")


@dataclass(frozen=True, kw_only=True)
class MaskSettings(MaskOptions, ModelOptions):
    """A model and its mask options: all that is needed to build a Masker."""


def masker_for(settings: MaskSettings) -> "Masker":
    """The Masker for these settings. Each process builds it once, so workers are sent only the settings."""
    from soup_tui.engine.masking.named_templates import file_version

    return _cached_masker(settings, _tokenizer_version(settings.model), file_version(settings.chat_template))


def _tokenizer_version(model: str) -> Hashable:
    """What changes when a folder's tokenizer is saved again, or a relative path comes to mean another."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return None
    files = [*folder.glob("*token*"), *folder.glob("chat_template*")]
    return frozenset((path.absolute(), path.stat().st_mtime_ns) for path in files)


# The versions are only part of the cache keys, so that changed files are read again.
@lru_cache(maxsize=4)
def _cached_tokenizer(model: str, _version: Hashable) -> "PreTrainedTokenizerFast":
    return load_tokenizer(model)


@lru_cache(maxsize=4)
def _cached_masker(
    settings: MaskSettings, tokenizer_version: Hashable, _template_version: Hashable
) -> "Masker":
    from soup_tui.engine.masking.masker import Masker

    options = {field.name: getattr(settings, field.name) for field in fields(MaskOptions)}
    return Masker(_cached_tokenizer(settings.model, tokenizer_version), **options)
