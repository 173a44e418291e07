"""How a run's model was prompted and where it stopped, which every export must reproduce."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.models import LocalModel
from soup_tui.engine.evaluation.run_data import trained_cases
from soup_tui.engine.inference.model_files import find_model_file
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.masking.template import Attachments, Message, split_variables
from soup_tui.engine.masking.template_defaults import ChatTemplates, with_defaults
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.case_encoding import encode_case
from soup_tui.engine.training.runs.trained_form import trained_form_of

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker

GENERATION_CONFIG = "generation_config.json"
_CASES_TO_FIND_STOP_TOKENS = 50


@dataclass(frozen=True, kw_only=True)
class PromptFormat:
    """The prompts of one run.

    `is_chat` is false if its rows were raw text, with no chat template. `system_prompt`, `variables` and
    `tools` are those that all of its rows share. `generation_config` is the content of that file, in which
    `eos_token_id` is `stop_ids`. `cases` are some that it trained on, to check an export with: they are
    never written to one.
    """

    settings: MaskSettings
    is_chat: bool = True
    system_prompt: str | None = None
    variables: Record = field(default_factory=dict)
    tools: tuple[Record, ...] = ()
    # The token that ends most trained replies comes first.
    stop_ids: tuple[int, ...]
    generation_config: Record = field(default_factory=dict)
    cases: Sequence[Case] = field(default=(), repr=False)

    @property
    def masker(self) -> "Masker":
        return masker_for(self.settings)

    @property
    def has_tools(self) -> bool:
        """Whether the run trained on conversations with tools."""
        return any(case.example.tools or case.expected_calls for case in self.cases)

    @property
    def used_variables(self) -> Record:
        """The variables that the template reads. No others go into an export."""
        if not self.masker.has_template:
            return {}
        template = self.masker.renderer(self.has_tools, {}).template
        return {name: value for name, value in self.variables.items() if template.uses(name)}

    @property
    def stop_tokens(self) -> list[str]:
        return list(self.masker.tokenizer.convert_ids_to_tokens(list(self.stop_ids)))

    @property
    def chat_template(self) -> ChatTemplates | None:
        """The template to export, which has the system prompt and the variables as its defaults."""
        templates = self.masker.template or self.masker.tokenizer.chat_template
        return with_defaults(templates, self.variables, self.system_prompt) if templates else None

    def render(
        self, messages: list[Message], tools: Sequence[Record] = (), variables: Record | None = None
    ) -> str:
        """The prompt for the next reply to exactly these messages.

        Raises RowError if the template refuses.
        """
        others, given = split_variables(self.variables | (variables or {}))
        attachments = Attachments(tools or given.tools, given.documents)
        template = self.masker.renderer(bool(attachments.tools), others).template
        return template.render(messages, attachments, add_generation_prompt=True)


def prompt_format_of(model: LocalModel) -> PromptFormat:
    """The format of a run's model or checkpoint, from its settings and the rows that it trained on."""
    assert model.run
    assert model.ref.weights
    settings = model.ref.settings
    cases = list(trained_cases(model.run))
    form = trained_form_of(model.run)
    is_chat = model.ref.is_chat and form.is_templated and masker_for(settings).has_template
    generation_config = _generation_config(model.ref.weights, settings.model)
    stop_ids = _stop_ids(model.ref.weights, generation_config, settings, cases)
    return PromptFormat(
        settings=settings,
        is_chat=is_chat,
        system_prompt=form.system_prompt if is_chat else None,
        variables=settings.template_variables | form.template_kwargs,
        tools=form.tools,
        stop_ids=stop_ids,
        generation_config=generation_config | {"eos_token_id": list(stop_ids)},
        cases=cases,
    )


def _generation_config(weights: Path, base: str) -> Record:
    """The run's own or, for a checkpoint that has none, its base's."""
    path = find_model_file(str(weights), GENERATION_CONFIG) or find_model_file(base, GENERATION_CONFIG)
    return dict(json.loads(path.read_bytes())) if path else {}


def _stop_ids(
    weights: Path, generation_config: Record, settings: MaskSettings, cases: list[Case]
) -> tuple[int, ...]:
    # Training makes the commonest stop token the tokenizer's EOS, in checkpoints too.
    stop_ids = [load_tokenizer(str(weights)).eos_token_id]
    for case in cases[:_CASES_TO_FIND_STOP_TOKENS]:
        with suppress(RowError):
            stop_ids += sorted(encode_case(settings, case).stop_ids)
    configured = generation_config.get("eos_token_id")
    stop_ids += configured if isinstance(configured, list) else [configured]
    return tuple(token for token in dict.fromkeys(stop_ids) if token is not None)
