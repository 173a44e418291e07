"""The `data forge` command: has a teacher model write examples that are grounded in documents."""

import json
import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError, first_line, require_extra
from soup_tui.engine.core.json_schema import Schema
from soup_tui.engine.core.options import option
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.core.words import words
from soup_tui.engine.data.output import WriteOptions, Written, output_option
from soup_tui.engine.formats.builtin import writer_for
from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall, Turn, text_turn
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.judge import JudgeOptions
from soup_tui.engine.inference.providers import chat_request
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.inference.reply_parsing import json_objects, unusable_reply
from soup_tui.engine.inference.request_runner import Requester, SkipItemError, Workload
from soup_tui.engine.synthesis import provenance_fields
from soup_tui.engine.synthesis.example_writing import ExampleSpec, has_refusal, write_as_json, write_stepwise
from soup_tui.engine.synthesis.manifest import write_with_manifest
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.passages import Passage, Passages
from soup_tui.engine.synthesis.row_filters import DuplicateFilter
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize

_HUB_PACKAGES = {"modelscope": "modelscope", "modelers": "openmind_hub"}
# Each time that a passage is used again, it is asked about the next of these.
_ASPECTS = ("its main point", "one exact detail", "a reason or a consequence", "how to put it to use")
_TOOL_PLACEHOLDER = {
    "request": "what a user asks",
    "tool": {"name": "snake_case", "description": "...", "parameters": {"type": "object", "properties": {}}},
    "arguments": {},
}
_TOOL_NAME = re.compile(r"[\w-]{1,64}")
_REPOSITORY_NAME = re.compile(r"[\w.-]+/[\w.-]+")
_ATTEMPTS_PER_ROW = 3


@dataclass(frozen=True, kw_only=True)
class _DocumentOptions:
    docs: tuple[str, ...] = option("Documents, or folders of them.", positional=True, role="input")
    task: Literal["sft", "preference", "tool"] = option("The kind of rows to generate.", "sft")
    target_rows: int = option("The number of rows to generate.", 100, minimum=1)
    output: Path | None = output_option("forge_dataset.jsonl")
    provenance: Path | None = option(
        "The manifest to write; by default, OUTPUT.manifest.json.", None, role="output"
    )
    uncertainty_threshold: float = option(
        "Leave out replies whose Jaccard distance from their passage is below this.",
        0.0,
        minimum=0,
        maximum=1,
    )
    max_chunk_chars: int = option("The maximum length of a passage, in characters.", 1000, minimum=50)
    stepwise: bool | None = option(
        "Send a request for each message instead of asking for JSON; the default for a local model.", None
    )
    teacher: str | None = option(
        "A model to run locally. With a provider, it is only the name in the manifest.",
        None,
        purpose="provider",
    )
    hub: Literal["hf", "modelscope", "modelers"] = option("The hub to download the teacher from.", "hf")
    seed: int = option("The seed for the order of the passages, and for sampling.", 0)


@dataclass(frozen=True, kw_only=True)
class ForgeOptions(JudgeOptions, SynthesisOptions, _DocumentOptions):
    """Soup calls the model that writes the rows a judge, so the judge options name the teacher too."""

    def __post_init__(self) -> None:
        if self.stepwise and self.task == "tool":
            raise InputError(f"A tool call is JSON, so {option_name('stepwise')} does not apply to it.")
        if self.hub != "hf" and not _REPOSITORY_NAME.fullmatch(self.local_teacher or ""):
            raise InputError(
                f"{option_name('hub', self.hub)} needs {option_name('teacher')} as owner/name, "
                "and no other provider."
            )

    @property
    def local_teacher(self) -> str | None:
        """The teacher, if it is to run locally, which it does when no other model or server is named."""
        provider = self.provider or self.judge_provider or "local"
        if provider != "local" or self.base_url or self.judge_api_base or self.model or self.judge_model:
            return None
        return self.teacher


def _download(hub: str, name: str) -> str:
    require_extra("hubs", option_name("hub", hub), _HUB_PACKAGES[hub])
    try:
        return str(import_module(_HUB_PACKAGES[hub]).snapshot_download(name))
    except Exception as error:  # Each hub's library has errors of its own.
        raise SoupError(f"{name} cannot be downloaded from {hub}: {first_line(error)}") from error


def teacher_client(options: ForgeOptions) -> Client:
    provider = options.provider or options.judge_provider
    model = options.model or options.judge_model
    if options.local_teacher:
        provider = "local"
        model = options.local_teacher
        if options.hub != "hf" and not options.plan_only:
            model = _download(options.hub, model)
    url = options.base_url or options.judge_api_base
    return Client(replace(options, hub="hf", provider=provider, model=model, base_url=url), options)


def _parse_tool_example(text: str) -> Example:
    """A request and a call of the tool that the model invented, whose arguments must fit its schema."""
    record = json_objects(text)[0]
    match record:
        case {
            "request": str(request),
            "tool": {"parameters": dict(schema)} as tool,
            "arguments": dict(arguments),
        }:
            name = tool.get("name")
        case _:
            raise unusable_reply("the reply is not a request with a tool and arguments", text)
    try:
        violation = Schema(schema | {"additionalProperties": False}).fault(arguments)
    except InputError as error:
        violation = str(error)
    if violation:
        raise unusable_reply("the call does not fit its tool's schema", violation)
    if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
        raise unusable_reply("the tool has no valid name", text)
    if not request.strip() or record == _TOOL_PLACEHOLDER:
        raise unusable_reply("the reply has no request of its own", text)
    turns = (text_turn(Role.USER, request), Turn(Role.ASSISTANT, (ToolCall(name, arguments),)))
    return Example(Kind.CHAT, turns, tools=({"type": "function", "function": tool},))


def _write_tool_example(ask: Requester, client: Client, spec: ExampleSpec) -> Example:
    task = (
        "Invent a tool for this, and a request that needs one call of it. "
        f"Reply with JSON alone: {json.dumps(_TOOL_PLACEHOLDER)}"
    )
    return ask(client, chat_request(f"{spec.instructions}\n\n{task}", wants_json=True), _parse_tool_example)


def _jaccard_distance(example: Example, passage: str) -> float:
    example_words = set(words(example.text_of(Role.ASSISTANT) or example.text_of(Role.USER)))
    passage_words = set(words(passage))
    return round(1 - len(example_words & passage_words) / len(example_words | passage_words), 4)


def _question_words(record: Record) -> list[str]:
    return words(str(record.get("prompt") or record["messages"][0]))


def _workload(options: ForgeOptions, client: Client, passages: Passages) -> Workload[tuple[Passage, int]]:
    is_pair = options.task == "preference"
    to_record = writer_for("dpo" if is_pair else "chatml")
    is_stepwise = client.provider.is_local if options.stepwise is None else options.stepwise
    is_stepwise = is_stepwise and options.task != "tool"

    def write_row(item: tuple[Passage, int], ask: Requester) -> list[Record]:
        passage, times_used = item
        aspect = _ASPECTS[times_used % len(_ASPECTS)]
        subject = f"Each example asks about this passage, and is about {aspect}."
        spec = ExampleSpec(subject, is_pair=is_pair, passage=passage.text)
        if options.task == "tool":
            example = _write_tool_example(ask, client, spec)
        elif is_stepwise:
            example = write_stepwise(ask, client, spec)
        else:
            [example] = write_as_json(ask, client, spec, 1)
        if has_refusal(example):
            raise SkipItemError("the reply is a refusal")
        distance = _jaccard_distance(example, passage.text)
        if distance < options.uncertainty_threshold:
            raise SkipItemError("the reply is too close to its passage")
        record = to_record(example)
        provenance = {
            "source_doc": passage.document,
            "judge_id": client.label if options.hub == "hf" else options.teacher,
            "chunk_id": passage.id,
            "filter_score": distance,
        }
        return [record | {"id": f"forge-{digest(record)[:16]}", provenance_fields.FORGE: provenance}]

    attempts = _ATTEMPTS_PER_ROW * (options.target_rows + 1)
    requests_per_row = ExampleSpec("", is_pair=is_pair).stepwise_requests if is_stepwise else 1
    return Workload(
        items=((passages[index], index // len(passages)) for index in range(attempts)),
        total=attempts,
        work=write_row,
        clients=[client],
        inputs={"docs": passages.digest},
        rejection_reason=DuplicateFilter(_question_words, "the question is a duplicate"),
        target=options.target_rows,
        requests=options.target_rows * requests_per_row,
        seed=options.seed,
    )


@Operation
def forge(options: ForgeOptions, progress: Progress) -> SynthesisResult:
    output = options.output or Path("forge_dataset.jsonl")
    manifest = options.provenance or Path(f"{output}.manifest.json")
    claim(output, manifest, force=options.write_options(output).force or options.plan_only)
    client = teacher_client(options)

    def write_rows(spool: RecordSpool, write_options: WriteOptions) -> Written:
        # A local path is private, so the manifest has the client's label for it.
        teacher = options.teacher if options.teacher and not Path(options.teacher).exists() else client.label

        def metadata() -> Record:
            return {
                "task": options.task,
                "teacher": teacher,
                "documents_sha256": passages.digest,
                "rows": {record["id"]: record[provenance_fields.FORGE] for record in spool},
            }

        return write_with_manifest({"output": (output, spool)}, manifest, metadata, write_options)

    with Passages(
        options.docs, options.max_chunk_chars, options.seed, exclude=[output, manifest]
    ) as passages:
        provenance_fields.require_storable(provenance_fields.FORGE, options, output)
        return synthesize(
            _workload(options, client, passages), options, output, progress, write_rows=write_rows
        )
