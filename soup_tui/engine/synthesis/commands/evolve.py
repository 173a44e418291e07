"""The `data evolve` command: Evol-Instruct, which rewrites prompts to be harder or to cover rarer topics."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.words import words
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import output_option
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.providers import chat_request
from soup_tui.engine.inference.reply_parsing import reject_refusal, unusable_reply
from soup_tui.engine.inference.request_errors import RequestError
from soup_tui.engine.inference.request_runner import Requester, Workload
from soup_tui.engine.synthesis import provenance_fields
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.row_filters import DuplicateFilter
from soup_tui.engine.synthesis.row_prompts import as_messages, prompt_of
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize

_DEPTH_METHODS = (
    "adding one constraint or requirement",
    "replacing general ideas with specific ones",
    "making it need one more step of reasoning",
    "widening what it covers",
)
_BREADTH_INSTRUCTION = (
    "Write a new prompt in the same field as the user's prompt, about something rarer, and about as hard."
)
_RULES = "Keep any text, code or data that it needs. Do not answer it. Reply with the new prompt alone."
_ECHOED_INSTRUCTION = re.compile(
    r"(?i)\b(?:(?:the user's|new|given|rewritten|original) prompt|do not answer it)\b"
)


@dataclass(frozen=True, kw_only=True)
class _EvolutionOptions:
    strategy: Literal["depth", "breadth"] = option(
        "depth makes each prompt harder, and breadth writes one on a rarer topic.", "depth"
    )
    rounds: int = option(
        "The number of rounds, each of which rewrites the result of the last.", 1, minimum=1, maximum=5
    )
    output: Path = output_option()


@dataclass(frozen=True, kw_only=True)
class EvolveOptions(SynthesisOptions, _EvolutionOptions):
    pass


def _instruction(strategy: str, index: int) -> str:
    if strategy == "breadth":
        return f"{_BREADTH_INSTRUCTION} {_RULES}"
    return f"Make the user's prompt harder by {_DEPTH_METHODS[index % len(_DEPTH_METHODS)]}. {_RULES}"


def _check_evolved(original: str, evolved: str) -> str:
    if words(evolved) == words(original):
        raise unusable_reply("the prompt came back unchanged", evolved)
    if _ECHOED_INSTRUCTION.search(evolved) and not _ECHOED_INSTRUCTION.search(original):
        raise unusable_reply("the reply repeats the instruction to rewrite", evolved)
    return reject_refusal(evolved)


def _evolve_row(options: EvolveOptions, client: Client, row: Row, ask: Requester) -> list[Record]:
    """A new row for each round that succeeds."""
    *context, last_message = as_messages(prompt_of(row))
    prompt = last_message["content"]
    records: list[Record] = []
    for index in range(options.rounds):
        request = chat_request(prompt, _instruction(options.strategy, row.position + index), draw=index)
        try:
            prompt = ask(client, request, partial(_check_evolved, prompt))
        except RequestError as error:
            # A request with no reply is retried on resume, which would change the later rounds' prompts.
            # They are not sent, so that they are not paid for twice.
            if index + 1 < options.rounds and error.was_answered:
                continue
            if records:
                break
            raise
        provenance = {
            "seed": last_message["content"],
            "strategy": options.strategy,
            "round": index + 1,
            "model": client.label,
        }
        records.append(
            {"messages": [*context, last_message | {"content": prompt}], provenance_fields.EVOLVE: provenance}
        )
    return records


@Operation
def evolve(data: Dataset, options: EvolveOptions, progress: Progress) -> SynthesisResult:
    data.require_format()
    client = Client(options, options)
    workload = Workload(
        items=data.rows(),
        total=len(data),
        work=partial(_evolve_row, options, client),
        clients=[client],
        inputs={"rows": data.content_digest(progress)},
        rejection_reason=DuplicateFilter(
            lambda record: words(str(record["messages"])), "the prompt is a duplicate"
        ),
        rows_per_item=options.rounds,
        requests=len(data) * options.rounds,
    )
    provenance_fields.require_storable(provenance_fields.EVOLVE, options, options.output)
    return synthesize(workload, options, options.output, progress, source=data)
