"""The Modelfile: template, system prompt, stop tokens and parameters."""

import json
from contextlib import suppress
from dataclasses import dataclass

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.model_files import MODEL_CONFIG, find_model_file
from soup_tui.engine.serving.ollama.derivation import Derivation
from soup_tui.engine.serving.ollama.differences import cannot_reproduce
from soup_tui.engine.serving.ollama.go.syntax import as_source, quoted
from soup_tui.engine.serving.ollama.parameters import numeric_parameters
from soup_tui.engine.serving.ollama.probes import Feature
from soup_tui.engine.serving.ollama.reply_tags import declarations
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts
from soup_tui.engine.serving.prompt_format import PromptFormat

# For these architectures `ollama create` picks a built-in renderer, and no Modelfile can turn that off.
_BUILT_IN_RENDERERS = ("gemma4", "laguna", "nemotron_h", "nemotronh")
_PARSER = (
    "# With no PARSER, newer versions of Ollama may use the GGUF's chat template in place of TEMPLATE.\n"
    "# This name selects none of the built-in parsers.\n"
    "PARSER template"
)
# Ollama prefers a GGUF's chat template if these words make it seem to do more than the Modelfile's.
_CAPABILITY_WORDS = ("tools", "tool_call", "</think>")
# A request with one of the rarer features just gets an error that names it.
_REPORTED_FEATURES = (Feature.SYSTEM, Feature.REASONING, Feature.TOOLS)
_TOOLS_AS_TEXT = (
    "Ollama would change this run's tools or calls, so the Modelfile takes no `tools` with a request. Send "
    "them as the text that was trained: <tools> in the system prompt, <tool_call> and <tool_response>."
)


@dataclass(frozen=True, kw_only=True)
class Modelfile:
    """`findings` name what the template leaves out, such as tools that the run did not train on."""

    instructions: str
    findings: tuple[Finding, ...] = ()

    def mentions(self, tool: Record) -> bool:
        """Whether the template has a tool's definition, in which its name stands in escaped quotes."""
        name = tool.get("function", tool).get("name")
        return quoted(json.dumps(name, ensure_ascii=False))[1:-1] in self.instructions

    def text(self, weights: str) -> str:
        """The file, for weights at this relative path: a GGUF file, or "." for safetensors."""
        return f"FROM {weights}\n{self.instructions}"


def modelfile_for(prompt_format: PromptFormat, *, allow_loss: bool = False) -> Modelfile:
    """Called before any merging. Raises InputError if Ollama cannot reproduce the trained prompts.

    With `allow_loss`, a template that changes only some of them gives a finding instead.
    """
    model_type = _model_type(prompt_format.settings.model)
    if model_type.lower().startswith(_BUILT_IN_RENDERERS):
        reason = f"it prompts every {model_type} model with a built-in renderer, and ignores a TEMPLATE"
        raise cannot_reproduce("this run's prompts", reason)

    lines = []
    seems_more_capable = any(word in str(prompt_format.chat_template) for word in _CAPABILITY_WORDS)
    # Ollama picks its Harmony parser for gpt-oss, and then keeps to the TEMPLATE.
    if seems_more_capable and model_type != "gpt_oss":
        lines.append(_PARSER)
    lines += [f"PARAMETER stop {_stop_token(prompt_format, token)}" for token in prompt_format.stop_ids]
    lines += [f"PARAMETER {name} {value}" for name, value in numeric_parameters(prompt_format).items()]
    if not prompt_format.is_chat:
        return Modelfile(instructions="\n".join([*lines, 'TEMPLATE "{{ .Prompt }}"', ""]))

    system_argument = _as_argument(prompt_format.system_prompt or "")
    if system_argument:
        lines.append(f"SYSTEM {system_argument}")
    default_system_prompt = None if system_argument else prompt_format.system_prompt
    template, findings = _template(prompt_format, default_system_prompt, model_type, allow_loss=allow_loss)
    return Modelfile(instructions="\n".join([*lines, f'TEMPLATE """{template}"""', ""]), findings=findings)


def _template(
    prompt_format: PromptFormat, default_system_prompt: str | None, model_type: str, *, allow_loss: bool
) -> tuple[str, tuple[Finding, ...]]:
    prompts = TrainedPrompts(prompt_format)
    messages = []
    derived = None
    if prompts.writes_tool_tags:
        with suppress(InputError):
            derived = Derivation(prompts, default_system_prompt, model_type).derive()
        if not derived or derived.loss:
            derived = None
            prompts = TrainedPrompts(prompt_format, writes_tool_tags=False)
            messages.append(_TOOLS_AS_TEXT)
    derived = derived or Derivation(prompts, default_system_prompt, model_type).derive()
    if derived.loss and not allow_loss:
        reason = f"{derived.loss}. {option_name('allow_loss', True)} accepts that"
        raise cannot_reproduce("every prompt that this run trained on", reason)
    for feature, reason in derived.left_out.items():
        if feature in _REPORTED_FEATURES:
            messages.append(
                f"The Modelfile leaves out {feature}, which this run's prompts do not need: {reason}."
            )
    findings = [Finding("ollama_template", Severity.MINOR, message) for message in messages]
    if derived.loss:
        findings.append(Finding("ollama_template", Severity.MAJOR, f"In Ollama, {derived.loss}."))
    return declarations(derived, prompts) + as_source(derived.actions), tuple(findings)


def _as_argument(text: str) -> str | None:
    """The text in quotes, or None if it would not be read back as it is. A Modelfile has no escapes."""
    is_printable = text.replace("\n", "").replace("\t", "").isprintable()
    if not text or not is_printable or '"""' in text:
        return None
    return f'"""{text}"""' if '"' in text or "\n" in text else f'"{text}"'


def _stop_token(prompt_format: PromptFormat, token_id: int) -> str:
    text = str(prompt_format.masker.tokenizer.decode([token_id]))
    if argument := _as_argument(text):
        return argument
    raise cannot_reproduce(
        "where this run's replies stop", f"a Modelfile cannot hold the token {quoted(text)}"
    )


def _model_type(model: str) -> str:
    path = find_model_file(model, MODEL_CONFIG)
    return str(json.loads(path.read_bytes()).get("model_type", "")) if path else ""
