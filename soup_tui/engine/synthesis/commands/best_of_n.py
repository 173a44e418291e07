"""The `data best-of-n` command: rejection sampling, with a judge now or with judgments from a file later."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, SoupError, first_line
from soup_tui.engine.core.files import file_sha256
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.record_spool import RecordSpool
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import of_lines
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.judge import JudgeOptions, judge_for, judge_option
from soup_tui.engine.inference.model_options import ProviderOptions, ResumableOptions
from soup_tui.engine.inference.request_errors import BlockedPromptError, RequestError
from soup_tui.engine.inference.request_runner import Requester, SkipItemError, Workload
from soup_tui.engine.synthesis import candidates, provenance_fields
from soup_tui.engine.synthesis.options import SynthesisOptions
from soup_tui.engine.synthesis.reply_prompts import PromptReader
from soup_tui.engine.synthesis.reply_rows import RowBuilder
from soup_tui.engine.synthesis.running import SynthesisResult, synthesize
from soup_tui.engine.synthesis.teacher import Teacher
from soup_tui.engine.synthesis.winners import winner_row, with_scores, write_winners

_MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]


@dataclass(frozen=True, kw_only=True)
class _FileOptions:
    output: Path | None = option(
        "The file for the best replies, as SFT rows.", None, short="-o", role="output", purpose="main_output"
    )
    emit_pairs: Path | None = option(
        "A file for the best and worst replies, as preference pairs.", None, role="output"
    )
    manifest: Path | None = option(
        "The file that lists the outputs' digests; by default, OUTPUT.manifest.json.", None, role="output"
    )
    export_candidates: Path | None = option(
        "Write the candidates here, to be judged later.", None, role="output", purpose="main_output"
    )
    judgments: Path | None = option(
        "A file of judgments. The dataset is then the exported candidates.",
        None,
        role="input",
        purpose="offline",
    )


@dataclass(frozen=True, kw_only=True)
class _SamplingOptions(JudgeOptions):
    judge: str | None = judge_option()
    n: int = option("The number of candidates for each prompt.", 8, minimum=2, maximum=64)
    base: str | None = option("A model to sample from locally.", None, purpose="provider")
    revision: str | None = option("The branch, tag or commit of that model on the Hub.", None)
    seed: int = option("The seed for sampling.", 0)


@dataclass(frozen=True, kw_only=True)
class BestOfNOptions(SynthesisOptions, _SamplingOptions, _FileOptions):
    def __post_init__(self) -> None:
        export = option_name("export_candidates")
        if self.judgments:
            unused = [
                name
                for group in (_SamplingOptions, ProviderOptions, ResumableOptions)
                for name in given_among(self, group)
            ]
            if self.export_candidates:
                unused.append("export_candidates")
            if unused:
                raise InputError(
                    f"With {option_name('judgments')} nothing is sampled, "
                    f"so leave out {option_name(unused[0])}."
                )
        if self.export_candidates:
            if self.export_candidates.suffix != ".jsonl":
                raise InputError(f"{export} must end in .jsonl.")
            if self.has_judge or self.output or self.emit_pairs or self.manifest:
                raise InputError(
                    f"With {export} nothing is judged, so leave out the judge and other outputs."
                )
        elif not self.output or not (self.has_judge or self.judgments):
            raise InputError(
                f"Give {option_name('output')} with {option_name('judge')} or {option_name('judgments')}, "
                f"or else give {export}."
            )
        if self.base and (self.provider not in (None, "local") or self.model):
            raise InputError(
                f"Give either {option_name('base')}, or {option_name('provider')} and {option_name('model')}."
            )
        if self.revision and not self.base:
            raise InputError(f"{option_name('revision')} applies only with {option_name('base')}.")

    @property
    def has_judge(self) -> bool:
        return bool(self.judge or given_among(self, JudgeOptions))

    @property
    def manifest_file(self) -> Path:
        return self.manifest or Path(f"{self.output}.manifest.json")


def _write_winners(
    options: BestOfNOptions, metadata: Record, groups: RecordSpool, write_options: WriteOptions
) -> Written:
    assert options.output
    return write_winners(
        groups,
        write_options,
        sft_output=options.output,
        pairs_output=options.emit_pairs,
        manifest=options.manifest_file,
        metadata=metadata,
    )


def _left_out_findings(rows_by_reason: dict[str, list[int]]) -> list[Finding]:
    return [
        Finding.of_rows("left_out", Severity.MINOR, f"left out, as {reason}", sorted(rows))
        for reason, rows in sorted(rows_by_reason.items(), key=lambda entry: (-len(entry[1]), entry[0]))
    ]


def _apply_judgments(data: Dataset, options: BestOfNOptions, judgments: Path) -> SynthesisResult:
    """Pick the winners among exported candidates, without sending any request."""
    if len(data.names) != 1 or not Path(data.names[0]).is_file():
        raise InputError("The candidates must be one local file.")
    digests = {
        "candidate_artifact_sha256": file_sha256(Path(data.names[0])),
        "judgments_sha256": file_sha256(judgments) if judgments.is_file() else "",
    }
    groups = candidates.read_groups(data.reopened(raw=True))
    left_out = defaultdict[str, list[int]](list)
    with closing(RecordSpool()) as winners:
        # The file's first line is its header.
        for number, (group, judgment) in enumerate(candidates.with_judgments(groups, judgments), 2):
            if judgment.winner_idx is None:
                left_out["no candidate was judged good"].append(number)
                continue
            provenance = {
                "group_digest": group["group_digest"],
                "prompt_id": group["prompt_id"],
                "verifier": msgspec.to_builtins(judgment.verifier),
            }
            winners.add(with_scores(group, judgment.scores, provenance | digests))
        if not winners.rows:
            raise SoupError("No prompt has a winner, so nothing was written.")
        written = _write_winners(options, digests, winners, options)
    return SynthesisResult(
        rows=winners.rows,
        summary=written.summary,
        findings=[*_left_out_findings(left_out), *written.findings],
        passed=written.passed,
        kept=winners.rows,
        output=written.output,
    )


def _reason_left_out(error: SkipItemError | RequestError) -> str:
    if isinstance(error, SkipItemError):
        return str(error)
    if isinstance(error, BlockedPromptError):
        return "a content filter blocked the prompt"
    if error.was_answered:
        return "the model or the judge gave no usable reply"
    return "a request got no reply"


def _sampling_client(options: BestOfNOptions) -> Client:
    if not options.base:
        return Client(options, options)
    model = options.base
    if options.revision:
        from huggingface_hub import snapshot_download

        try:
            model = snapshot_download(model, revision=options.revision, allow_patterns=_MODEL_FILES)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{model} cannot be downloaded at revision {options.revision}: {first_line(error)}"
            ) from error
    return Client(replace(options, base=None, revision=None, provider="local", model=model), options)


def _sampler_settings(options: BestOfNOptions, teacher: Teacher) -> Record:
    client = teacher.client
    return {
        "provider": client.provider.name,
        "model": f"{options.base}@{options.revision}" if options.revision else client.label,
        "n": options.n,
        "temperature": teacher.temperature,
        "max_new_tokens": options.max_tokens,
        "seed": options.seed,
    }


def _export_candidates(
    output: Path, sampler: Record, groups: RecordSpool, write_options: WriteOptions
) -> Written:
    lines = chain([encode(candidates.header(groups.rows, sampler))], groups.lines())
    written = write(None, {output: of_lines(lines)}, write_options)
    if not written.passed:
        return written
    return replace(written, summary=f"Wrote the candidates for {count(groups.rows, 'prompt')} to {output}.")


@Operation
def best_of_n(data: Dataset, options: BestOfNOptions, progress: Progress) -> SynthesisResult:
    """To judge the candidates elsewhere or in Review, export them, and give the judgments later."""
    output = options.export_candidates or options.output
    assert output
    other_outputs = [] if options.export_candidates else [options.emit_pairs, options.manifest_file]
    write_options = options.write_options(output)
    claim(output, *other_outputs, force=write_options.force or options.plan_only)
    check_target(data, options.emit_pairs or output, replace(write_options, force=True))
    if options.judgments:
        return _apply_judgments(data, options, options.judgments)

    provenance_fields.require_storable(provenance_fields.BEST_OF_N, options, output, options.emit_pairs)
    reader = PromptReader(data)
    client = _sampling_client(options)
    teacher = Teacher(client)
    judge = judge_for(options.judge, options, options) if options.has_judge else None

    left_out = defaultdict[str, list[int]](list)

    def work(item: tuple[int, Row], ask: Requester) -> list[Record]:
        index, row = item
        try:
            return sample_and_judge(index, row, ask)
        except (SkipItemError, RequestError) as error:
            left_out[_reason_left_out(error)].append(row.number)
            raise

    def sample_and_judge(index: int, row: Row, ask: Requester) -> list[Record]:
        prompt = reader.read(row)
        teacher.require_able(prompt.context)
        replies = [reply.as_turn() for reply in teacher.sample(ask, prompt.context, options.n)]
        if len(replies) < 2:
            raise SkipItemError("it has fewer than two usable candidates")
        group = candidates.make_group(index, prompt, replies, _sampler_settings(options, teacher))
        if not judge:
            return [group]
        scores = [judge.score(ask, prompt.context.turns, (reply,)) for reply in replies]
        return [with_scores(group, scores, {"judge_model": judge.client.label})]

    def export(groups: RecordSpool, write_options: WriteOptions) -> Written:
        return _export_candidates(output, _sampler_settings(options, teacher), groups, write_options)

    digests = {"prompts_sha256": data.content_digest(progress)}
    workload = Workload(
        items=enumerate(data.rows()),
        total=len(data),
        work=work,
        clients=[client, judge.client] if judge else [client],
        inputs=digests,
        requests=len(data) * options.n * (2 if judge else 1),
        seed=options.seed,
    )
    result = synthesize(
        workload,
        options,
        output,
        progress,
        source=data,
        write_rows=partial(_write_winners, options, digests) if judge else export,
        on_start=teacher.attach,
        shown_rows=lambda group: [dict(winner_row(group, RowBuilder())) if judge else group],
    )
    findings = [
        *reader.findings,
        *_left_out_findings(left_out),
        # The runner counts the same rows, without their numbers.
        *(finding for finding in result.findings if finding.check != "left_out"),
        *teacher.findings(),
    ]
    return replace(result, findings=findings)
