"""The `data gen-magpie` command: Magpie, in which a chat model continues an empty user turn."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.core.words import words
from soup_tui.engine.data.output import output_option
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.destination import destination_of
from soup_tui.engine.inference.providers import Request
from soup_tui.engine.inference.request_runner import Requester, SkipItemError, Workload
from soup_tui.engine.quality.educational import educational_score
from soup_tui.engine.synthesis import provenance_fields
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.row_filters import DuplicateFilter
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize

# Stand-ins for the two messages, which show where the template puts them.
_QUESTION = "QqQuestionQq"
_ANSWER = "QqAnswerQq"
_ATTEMPTS_PER_ROW = 8
_MIN_ATTEMPTS = 32
_MIN_EDUCATIONAL_SCORE = 0.1


@dataclass(frozen=True, kw_only=True)
class _MagpieOptions:
    base: str = option("The Hub name or folder whose chat template is used; also the default model.")
    target: int = option("The number of rows to generate.", minimum=1)
    output: Path = output_option()
    system: str = option("A system prompt, which steers the topics of the questions.", "")
    quality_filter: bool = option("Leave out rows with almost no content.", True)


@dataclass(frozen=True, kw_only=True)
class GenMagpieOptions(SynthesisOptions, _MagpieOptions):
    pass


class _TemplateText(NamedTuple):
    """The chat template's own text around the user's message, and the markers that end a message."""

    before_question: str
    before_answer: str
    stop_sequences: tuple[str, ...]


def _template_text(base: str, system: list[Record]) -> _TemplateText:
    from soup_tui.engine.masking.masker import Masker

    try:
        masker = Masker(base)
    except InputError as error:
        raise InputError(
            f"{error} {option_name('base')} names the tokenizer, "
            f"and {option_name('model')} the server's model."
        ) from None
    tokenizer = masker.tokenizer
    prompt = [*system, {"role": "user", "content": _QUESTION}]
    before_question, found, before_answer = masker.render(prompt, add_generation_prompt=True).partition(
        _QUESTION
    )
    if not found:
        raise InputError(f"The chat template of {base} changes the user's text. Use another model.")
    after_answer = masker.render([*prompt, {"role": "assistant", "content": _ANSWER}]).partition(_ANSWER)[2]
    if tokenizer.bos_token and masker.encode_prompt("a")[:1] == [tokenizer.bos_token_id]:
        # The server's tokenizer adds it again.
        before_question = before_question.removeprefix(tokenizer.bos_token)

    def end_marker(text: str) -> str:
        """The special token that this text starts with, or else the whole text."""
        tokens = [token for token in masker.added_tokens.values() if token.strip()]
        leading = [token for token in tokens if text.lstrip().startswith(token)]
        return max(leading, key=len) if leading else text.rstrip()

    markers = (end_marker(before_answer), end_marker(after_answer), tokenizer.eos_token)
    return _TemplateText(before_question, before_answer, tuple(dict.fromkeys(filter(None, markers))))


def _has_content(question: str, answer: str) -> bool:
    return any(map(str.isalpha, question)) and educational_score(words(answer)) >= _MIN_EDUCATIONAL_SCORE


@Operation
def gen_magpie(options: GenMagpieOptions, progress: Progress) -> SynthesisResult:
    model = destination_of(options).options.model or options.base
    client = Client(replace(options, model=model), options)
    if not client.provider.continues_text:
        raise InputError(
            f"{client.provider.name} cannot continue raw text. Use ollama, llamacpp, vllm, server or local."
        )
    system = [{"role": "system", "content": options.system}] if options.system else []
    before_question, before_answer, stop = _template_text(options.base, system)
    temperature = 1.0 if options.temperature is None else options.temperature

    def write_row(_: int, ask: Requester) -> list[Record]:
        question = ask(client, Request(before_question, stop=stop, temperature=temperature), str.strip)
        answer = ask.text(client, Request(before_question + question + before_answer, stop=stop))
        if options.quality_filter and not _has_content(question, answer):
            raise SkipItemError("it has almost no content")
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return [{"messages": [*system, *turns], provenance_fields.MAGPIE: {"model": client.label}}]

    attempts = max(_ATTEMPTS_PER_ROW * options.target, _MIN_ATTEMPTS)
    workload = Workload(
        items=range(attempts),
        total=attempts,
        work=write_row,
        clients=[client],
        rejection_reason=DuplicateFilter(
            lambda record: words(record["messages"][-2]["content"]), "the question is a duplicate"
        ),
        target=options.target,
        requests=2 * options.target,
    )
    provenance_fields.require_storable(provenance_fields.MAGPIE, options, options.output)
    return synthesize(workload, options, options.output, progress)
