"""A conversation to send to a server, with the prompt that it has in training."""

from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import Example, Kind, Role, Turns, text_turn
from soup_tui.engine.inference.endpoint_replies import greedy_chat_request
from soup_tui.engine.inference.providers import Request
from soup_tui.engine.masking.prompts import trained_prompt
from soup_tui.engine.masking.template import as_message
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.case_encoding import encode_case
from soup_tui.engine.serving.parity.vocabulary import UNREADABLE
from soup_tui.engine.serving.prompt_format import PromptFormat

# How much of a row of plain text is its prompt.
_TEXT_PROMPT_TOKENS = 48
_SYSTEM_PROMPT = "Answer briefly."
_UNUSUAL_TEXT = "In 2024, Zoë's café sold 1234567 crêpes for €3.50 (+12%).\n\n  你好, Привет!"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """`row` is None for a variation of a row, which tests the prompt alone.

    `rendered_ids` are what the run's template writes before a reply, if that ends before or after the prompt
    that was trained, as when a reply's first token takes in the space before it. A server may use either.
    """

    name: str
    row: int | None = None
    example: Example
    turns: Turns
    request: Request
    prompt_ids: list[int]
    rendered_ids: list[int] | None = None
    reference: str = ""

    @property
    def is_chat(self) -> bool:
        return not isinstance(self.request.prompt, str)

    @property
    def has_system(self) -> bool:
        return any(turn.role is Role.SYSTEM for turn in self.turns[:1])

    @property
    def is_multi_turn(self) -> bool:
        return any(turn.role is Role.ASSISTANT for turn in self.turns)

    def limited_to(self, max_tokens: int) -> "Probe":
        return replace(self, request=replace(self.request, max_tokens=max_tokens))


def probe_of(case: Case, name: str, row: int, prompt_format: PromptFormat, max_tokens: int) -> Probe:
    """Raises RowError if the run's template cannot render the case."""
    settings = prompt_format.settings
    encoded = encode_case(settings, case)
    if encoded.prefill:  # A plain client does not write the start of the reply.
        encoded = encode_case(settings, case, with_reference=False)
    example = case.example
    is_completion = example.kind is Kind.COMPLETION and not settings.completions_as_chat
    text = "".join(turn.text for turn in case.prompt)
    reference = case.reference.text if case.reference else ""
    if not case.prompt:
        tokens = [token for sequence in encoded.sequences[:1] for token in sequence.input_ids.tolist()]
        start = tokens[: min(len(tokens) // 2, _TEXT_PROMPT_TOKENS)]
        text = prompt_format.masker.backend.decode(start).rstrip(UNREADABLE).rstrip()
        if not text:
            raise RowError("nothing_to_train", "it is too short to continue")

    probe = Probe(
        name=name,
        row=row,
        example=example,
        turns=case.prompt,
        request=Request(text, temperature=0, max_tokens=max_tokens),
        prompt_ids=encoded.prompt_ids,
        reference=reference,
    )
    if case.prompt and not is_completion and not example.joined:
        return _as_chat(probe, prompt_format)
    whole_text = prompt_format.masker.encode_prompt(text)
    return replace(probe, prompt_ids=encoded.prompt_ids or whole_text, rendered_ids=whole_text)


def _as_chat(probe: Probe, prompt_format: PromptFormat) -> Probe:
    # An export has the shared variables as its defaults. Sending them would hide that a server lacks them.
    own_variables = {
        name: value
        for name, value in probe.example.template_kwargs.items()
        if (name, value) not in prompt_format.variables.items()
    }
    sent = replace_struct(probe.example, template_kwargs=own_variables)
    request = greedy_chat_request(sent, probe.turns, probe.request.max_tokens)
    masker = prompt_format.masker
    rendered_ids = None
    with suppress(RowError):
        messages = list(map(as_message, probe.turns))
        rendered = prompt_format.render(messages, request.tools, request.template_variables)
        token_ids = masker.backend.encode(rendered, add_special_tokens=False).ids
        texts = [
            masker.backend.decode(each, skip_special_tokens=False) for each in (token_ids, probe.prompt_ids)
        ]
        shorter, longer = sorted(texts, key=len)
        if shorter != longer and longer.startswith(shorter):
            rendered_ids = token_ids
    return replace(probe, request=request, rendered_ids=rendered_ids)


def variations(probes: list[Probe], prompt_format: PromptFormat) -> list[Probe]:
    """The shortest conversation, changed in each way that none of these shows.

    They tell one cause from another, and show what a client unlike the training rows would get.
    """
    chats = [probe for probe in probes if probe.is_chat]
    if not chats:
        return []
    shortest = min(chats, key=lambda probe: len(probe.prompt_ids))
    turns = shortest.turns
    # For each: the turns that are sent, and those that the trained prompt has.
    changes: dict[str, tuple[Turns, Turns]] = {}
    if all(probe.has_system for probe in chats):
        changes["without a system prompt"] = turns[1:], turns if prompt_format.system_prompt else turns[1:]
    if not any(probe.has_system for probe in chats):
        with_system = (text_turn(Role.SYSTEM, _SYSTEM_PROMPT), *turns)
        changes["with a system prompt"] = with_system, with_system
    if not any(probe.is_multi_turn for probe in chats):
        longer = (*turns, text_turn(Role.ASSISTANT, "Yes."), text_turn(Role.USER, "Why?"))
        changes["with a second turn"] = longer, longer
    if turns[-1].role is Role.USER:
        unusual = (*turns[:-1], text_turn(Role.USER, _UNUSUAL_TEXT))
        changes["with unusual text"] = unusual, unusual

    varied = []
    for name, (sent, trained) in changes.items():
        with suppress(RowError):  # Some templates take no system prompt.
            prompt_ids = trained_prompt(prompt_format.settings, shortest.example, trained)
            probe = replace(shortest.limited_to(1), name=name, row=None, turns=trained, prompt_ids=prompt_ids)
            probe = _as_chat(probe, prompt_format)
            messages = greedy_chat_request(probe.example, sent, 1).prompt
            varied.append(replace(probe, turns=sent, request=replace(probe.request, prompt=messages)))
    return varied
