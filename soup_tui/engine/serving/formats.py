"""What each export format writes, and the commands that serve it."""

import json
import os
import re
import shlex
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import safe_open

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.url_credentials import without_credentials
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from soup_tui.engine.inference.model_files import is_hub_model
from soup_tui.engine.privacy.scrubbing import public_name
from soup_tui.engine.serving import vllm
from soup_tui.engine.serving.export_folder import Drafts
from soup_tui.engine.serving.export_source import ExportSource
from soup_tui.engine.serving.gguf.conversion import GgufConverter, NoConverterError, ollama_import_findings
from soup_tui.engine.serving.ollama.modelfile import modelfile_for
from soup_tui.engine.serving.options import ExportModelOptions
from soup_tui.engine.serving.transformers_folder import edited_json, write_tokenizer_and_configs
from soup_tui.engine.training.merging.report import MergeReport

_MODELFILE = "Modelfile"
_COMMAND_WIDTH = 72
_OLLAMA_PORT = 11434


@dataclass(kw_only=True)
class ExportContents:
    """What an export holds. `weight_type` is that of the final weights, such as bf16 or Q4_K_M."""

    weight_type: str | None = None
    merge: MergeReport | None = None
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class ExportFormat(ABC):
    """Creating one raises whatever would stop the export, before any weights are read."""

    # The provider and the address with which `verify` reaches the server that `commands` starts.
    provider: str
    base_url: str

    def __init__(self, source: ExportSource, options: ExportModelOptions) -> None:
        self.source = source
        self.written = ExportContents()

    @abstractmethod
    def write(self, drafts: Drafts) -> None:
        """Write all the files but the model card."""

    @abstractmethod
    def commands(self, folder: Path) -> list[str]:
        """The shell commands that serve the export, once it is in this folder."""

    def served_name(self, folder: Path) -> str:
        return self.source.name

    def _merge_into(self, folder: Path) -> None:
        report = self.source.write_merged(folder)
        self.written.merge = report
        self.written.weight_type = report.weight_type
        self.written.notes += report.notes

    def _convert(self, converter: GgufConverter, drafts: Drafts) -> str:
        """Write a GGUF file, and return its name."""
        source = self.source
        merged = drafts.scratch / source.name
        merged.mkdir()
        self._merge_into(merged)
        draft = drafts.scratch / "converted.gguf"
        report = converter.convert(merged, draft, source.prompt_format, source.name, source.progress)
        self.written.weight_type = report.file_type
        self.written.notes += report.notes
        self.written.findings += report.findings
        return draft.rename(drafts.files / f"{source.name}-{report.file_type}.gguf").name


class MergedFormat(ExportFormat):
    provider = "server"
    base_url = "http://localhost:8000"

    def write(self, drafts: Drafts) -> None:
        self._merge_into(drafts.files)

    def commands(self, folder: Path) -> list[str]:
        return (
            [shell_command([["transformers", "serve", self.served_name(folder)]])]
            if self.source.generates_text
            else []
        )

    def served_name(self, folder: Path) -> str:
        return str(folder)


class GgufFormat(ExportFormat):
    provider = "llamacpp"
    base_url = "http://localhost:8080"

    def __init__(self, source: ExportSource, options: ExportModelOptions) -> None:
        super().__init__(source, options)
        self._converter = GgufConverter.find(options.llama_cpp, options.quant)
        self._file_name = ""

    def write(self, drafts: Drafts) -> None:
        self._file_name = self._convert(self._converter, drafts)

    def commands(self, folder: Path) -> list[str]:
        arguments = [
            ["llama-server", "--model", str(folder / self._file_name)],
            ["--alias", self.source.name, "--jinja"],
        ]
        if variables := self.source.prompt_format.used_variables:
            # It gives some variables a value of its own, such as enable_thinking, which outranks a default.
            arguments.append(["--chat-template-kwargs", json.dumps(variables, ensure_ascii=False)])
        return [shell_command(arguments)]


class OllamaFormat(ExportFormat):
    """The weights are GGUF if there is a converter. Otherwise `ollama create` converts the safetensors."""

    provider = "ollama"

    def __init__(self, source: ExportSource, options: ExportModelOptions) -> None:
        super().__init__(source, options)
        self._modelfile = modelfile_for(source.prompt_format, allow_loss=options.allow_loss)
        # Ollama drops parts of some tools' definitions, so the template spells those out.
        embedded = [tool for tool in source.prompt_format.tools if self._modelfile.mentions(tool)]
        if embedded:
            source.require_shareable("the definitions of the run's tools", embedded)
            self.written.notes.append("The Modelfile holds definitions of the tools that all rows share.")
        self.base_url = _ollama_url()
        self._converter: GgufConverter | None = None
        try:
            self._converter = GgufConverter.find(options.llama_cpp, options.quant)
        except NoConverterError:
            if options.quant:
                raise

    def write(self, drafts: Drafts) -> None:
        if self._converter:
            weights = f"./{self._convert(self._converter, drafts)}"
        else:
            self._merge_into(drafts.files)
            self.written.findings += ollama_import_findings(drafts.files, self.source.prompt_format)
            weights = "."
        (drafts.files / _MODELFILE).write_text(self._modelfile.text(weights), "utf-8", newline="")
        self.written.findings += self._modelfile.findings

    def commands(self, folder: Path) -> list[str]:
        name = self.source.name
        return [
            shell_command([["ollama", "create", name], ["-f", str(folder / _MODELFILE)]]),
            shell_command([["ollama", "run", name]]),
        ]


class VllmFormat(ExportFormat):
    """The adapter where that gives the same model on any machine, and otherwise merged weights."""

    provider = "vllm"
    base_url = "http://localhost:8000"

    def __init__(self, source: ExportSource, options: ExportModelOptions) -> None:
        super().__init__(source, options)
        self._rank = 0
        if options.merge or options.dtype:
            return
        reason = self._why_merge()
        if reason and options.merge is False:
            raise InputError(
                f"{source.name} cannot be served as an adapter, as {reason}. "
                f"Remove {option_name('merge', False)}."
            )
        if not reason and options.merge is None and not is_hub_model(source.base):
            reason = "its base is a local folder, which another machine would lack"
        if not reason:
            self._rank = json.loads((source.weights / ADAPTER_CONFIG).read_bytes())["r"]
        elif (source.weights / ADAPTER_CONFIG).exists():
            self.written.notes.append(f"The adapter was merged, as {reason}.")

    def _why_merge(self) -> str | None:
        weights = self.source.weights
        if not (weights / ADAPTER_CONFIG).exists():
            return "the run saved whole weights"
        with safe_open(weights / ADAPTER_WEIGHTS, "numpy") as tensors:
            keys = list(tensors.keys())
        config = json.loads((weights / ADAPTER_CONFIG).read_bytes())
        return vllm.why_adapter_must_merge(config, keys, self.source.base)

    def write(self, drafts: Drafts) -> None:
        source = self.source
        if self._rank:
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                shutil.copyfile(source.weights / name, drafts.files / name)
            with edited_json(drafts.files / ADAPTER_CONFIG) as config:
                config["base_model_name_or_path"] = public_name(source.base)
            write_tokenizer_and_configs(source.prompt_format, source.weights, drafts.files)
        else:
            self._merge_into(drafts.files)
        if source.prompt_format.has_tools and not vllm.tool_call_parser(source.prompt_format):
            message = "the command names no tool call parser, as none is known for this template's calls"
            advice = (
                "add --enable-auto-tool-choice and --tool-call-parser, or vLLM refuses requests with tools"
            )
            self.written.findings.append(Finding("tool_parser", Severity.MINOR, message, advice=advice))

    def commands(self, folder: Path) -> list[str]:
        source = self.source
        if self.written.merge:
            arguments = vllm.merged_arguments(folder, source.name, self.written.merge.weight_type)
        else:
            # The model card's commands are for the folder itself, and name no local path.
            base = public_name(source.base) if folder == Path() else source.base
            arguments = vllm.adapter_arguments(base, folder, source.name, self._rank)
        return [shell_command([*arguments, *vllm.chat_arguments(source.prompt_format)])]


FORMATS: dict[str, type[ExportFormat]] = {
    "merged": MergedFormat,
    "gguf": GgufFormat,
    "ollama": OllamaFormat,
    "vllm": VllmFormat,
}


def _ollama_url() -> str:
    """The address of the server that the `ollama` command talks to."""
    host = os.environ.get("OLLAMA_HOST", "").strip()
    if "://" in host:
        return without_credentials(host)
    if not re.search(r":\d+$", host):
        host += f":{_OLLAMA_PORT}"
    # A server that listens on every address is reached on loopback.
    return "http://" + re.sub(r"^(0\.0\.0\.0|\[::\])?:", "localhost:", host)


def shell_command(groups: list[list[str]]) -> str:
    """A command whose lines are short enough not to be wrapped, so that it can be copied from a terminal."""
    lines = [shlex.join(groups[0])]
    for group in map(shlex.join, groups[1:]):
        if len(lines[-1]) + len(group) < _COMMAND_WIDTH:
            lines[-1] += f" {group}"
        else:
            lines.append(f"  {group}")
    return " \\\n".join(lines)
