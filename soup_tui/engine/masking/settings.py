"""Everything that decides a row's labels."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import TYPE_CHECKING

from soup_tui.engine.errors import InputError
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.options import option

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    chat_template: str | None = option("A Jinja file to use instead of the model's chat template.", None)
    max_length: int | None = option("Tokens past this length are cut off.", 2048, least=1, most=1_048_576)
    train_on_responses_only: bool = option("Train the replies only, rather than every token.", True)
    mask_history: bool = option("Train only the last reply of a conversation.", False)

    def __post_init__(self) -> None:
        if self.mask_history and not self.train_on_responses_only:
            raise InputError(
                "mask_history needs train_on_responses_only, as otherwise every token is trained."
            )


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str = option("A Hub name or a folder with the model's tokenizer.", short="-m")


@dataclass(frozen=True, kw_only=True)
class MaskSettings(MaskOptions, ModelOptions):
    """A model and how to mask for it."""


_tokenizer_for = lru_cache(maxsize=4)(load_tokenizer)


@lru_cache(maxsize=4)
def masker_for(settings: MaskSettings) -> "Masker":
    """A masker that each process builds once, so that only the settings travel with a batch."""
    from soup_tui.engine.masking.masker import Masker

    options = {each.name: getattr(settings, each.name) for each in fields(MaskOptions)}
    return Masker(_tokenizer_for(settings.model), **options)
