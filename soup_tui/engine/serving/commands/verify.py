"""`verify`: checks that a running server prompts, replies and stops as a run's model does."""

import shlex
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.findings import Finding, Severity, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import is_command_line, option_name
from soup_tui.engine.evaluation.models import changed_base_findings, tuned_model
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.saved_providers import find_saved
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.serving.parity.causes import Cause
from soup_tui.engine.serving.parity.report import ConversationReport, Parity
from soup_tui.engine.serving.parity.servers import connect
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    run: str = option("The run: its name, its folder or one of its checkpoints.", positional=True)
    provider: str | None = option(
        "A saved provider, or the kind of server: ollama, llamacpp, vllm, server or openai.",
        None,
        purpose="provider",
    )
    base_url: str | None = option(
        "The server's base URL.", None, aliases=("--api-base", "--endpoint"), purpose="provider"
    )
    model: str | None = option("The model's name on the server, if that has several.", None, short="-m")
    api_key: str | None = option("The API key, if it is not in the environment.", None, secret=True)
    data: str | None = option(
        "The dataset to take conversations from; by default, the run's held-out rows.", None, role="input"
    )
    limit: int = option("How many conversations to compare.", 6, short="-n", minimum=1, maximum=1000)
    max_tokens: int = option("The most tokens in a reply.", 48, minimum=4, aliases=("--max-new-tokens",))
    request_timeout: float = option("The timeout for a whole reply, in seconds.", 300.0, minimum=0.01)
    device: str = option("The device for the run's own model, such as cpu or cuda.", "auto")


@dataclass(frozen=True, kw_only=True)
class VerifyResult(Result):
    """`server` is the program that answered. `against` names its model for `eval`."""

    server: str
    model: str
    weights: str | None
    against: str = field(repr=False)
    parity: Parity = field(repr=False)
    notes: list[str] = field(repr=False)

    @property
    def conversations(self) -> list[ConversationReport]:
        return list(self.parity.conversations)

    def to_json(self) -> Record:
        report = {
            "summary": self.summary,
            "passed": self.passed,
            "against": self.against,
            "notes": self.notes,
        }
        return super().to_json() | report | self.parity.to_json()


@Operation
def verify(options: VerifyOptions, progress: Progress) -> VerifyResult:
    """A few held-out conversations go to the server's chat route at temperature 0. Its prompts are compared
    with the trained ones, and each token of its replies is scored under the run's model and under the base.
    The exit code is 2 on a mismatch.
    """
    # Imported here, as rendering a template needs transformers.
    from soup_tui.engine.serving.parity.local_models import LocalModels
    from soup_tui.engine.serving.parity.probe_choice import ranked_probes, rows_to_ask
    from soup_tui.engine.serving.parity.verifier import Verifier
    from soup_tui.engine.serving.prompt_format import prompt_format_of

    tuned = tuned_model(options.run)
    assert tuned.run
    if Output.REPLY not in tuned.outputs:
        raise InputError(f"{tuned.name} does not generate text, so there are no replies to compare.")
    require_extra("train", "Running a model", "torch", "peft")
    address = ProviderOptions(
        provider=options.provider, base_url=options.base_url, model=options.model, api_key=options.api_key
    )
    client = Client(address, RequestLimits(request_timeout=options.request_timeout))
    with closing(client), tempfile.TemporaryDirectory() as scratch:
        progress.update("reaching the server", 0, 1)
        server = connect(client)
        prompt_format = prompt_format_of(tuned)
        server.serves_raw_text = not prompt_format.is_chat
        rows = rows_to_ask(tuned.run, options.data, options.limit, Path(scratch), progress)
        probes = ranked_probes(rows, prompt_format, options.max_tokens)
        if options.data and prompt_format.is_chat and not any(probe.is_chat for probe in probes):
            raise InputError(
                f"{rows.name} has no conversations, so it cannot show how the server prompts {tuned.name}. "
                f"Name a chat dataset, or remove {option_name('data')}."
            )
        with ModelProcess() as process:
            models = LocalModels(tuned.ref, prompt_format.stop_ids, options.device, process, progress)
            findings, parity = Verifier(server, models, prompt_format, progress).verify(
                probes, options.limit, rows.name
            )

    connection = server.connection
    notes = list(tuned.notes)
    if not Path(options.run).exists():
        notes.append(f"{tuned.name} is the run in {tuned.run.folder}.")
    if connection.listing and not connection.is_model_listed:
        notes.append(
            f"The server lists no {connection.model}, and answered with the model that it has loaded."
        )
    findings = worst_first([*findings, *changed_base_findings(tuned.run)])
    against = _endpoint_spec(server, options.provider)
    return VerifyResult(
        rows=len({each.row for each in parity.conversations} - {None}),
        summary=_summary(options, tuned.name, findings, parity, against),
        findings=findings,
        exhibits=[parity, *notes],
        passed=all(finding.severity < Severity.MAJOR for finding in findings),
        server=f"{server.kind} at {connection.host}",
        model=connection.model,
        weights=server.declared.weight_type,
        against=against,
        parity=parity,
        notes=notes,
    )


def _endpoint_spec(server: CompatibleServer, given_provider: str | None) -> str:
    # Only under its own name does a saved provider get its key.
    provider = given_provider if given_provider and find_saved(given_provider) else server.provider.name
    return f"{provider}+{server.connection.api_url}/{server.connection.model}"


def _summary(options: VerifyOptions, name: str, findings: list[Finding], parity: Parity, against: str) -> str:
    causes = list(dict.fromkeys(finding.check for finding in findings if finding.severity is Severity.MAJOR))
    if causes:
        verdict = f"The server does not match {name}. Likely cause: {', '.join(causes)}."
    else:
        asked = count(sum(each.reply is not None for each in parity.conversations), "conversation")
        caveat = f", with {count(len(findings), 'minor finding')}" if findings else ""
        verdict = f"The server matches {name} in {asked}{caveat}."
    if any(finding.check == Cause.TUNING_UNDETECTED for finding in findings):
        verdict += " It may be running the base model, which replies too alike to tell."
    if causes and causes != [Cause.QUANTIZATION]:
        return verdict
    # The server's replies are cached by its address and the model's name, which an earlier export had too.
    values = {"against": against} | ({"data": options.data} if options.data else {})
    if is_command_line():
        flags = [word for key, value in values.items() for word in (f"--{key}", value)]
        command = shlex.join(["soup-tui", "eval", options.run, *flags, "--refresh"])
    else:
        keywords = "".join(f", {key}={value!r}" for key, value in values.items())
        command = f"engine.evaluate(run={options.run!r}{keywords}, refresh=True)"
    return f"{verdict}\nTo measure what serving or quantization costs on the task:\n{command}"
