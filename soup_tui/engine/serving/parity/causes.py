"""The causes of a mismatch, each with the name of its check and what to do about it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING

from soup_tui.engine.core.findings import Finding, Severity

if TYPE_CHECKING:
    from soup_tui.engine.serving.parity.probes import Probe


class Cause(StrEnum):
    MISSING_TEMPLATE = "missing_template"
    WRONG_TEMPLATE = "wrong_template"
    DOUBLED_BOS = "doubled_bos"
    MISSING_BOS = "missing_bos"
    DEFAULT_SYSTEM_PROMPT = "default_system_prompt"
    TEMPLATE_VARIABLES = "template_variables"
    WRONG_TOKENIZER = "wrong_tokenizer"
    UNSERVABLE_PROMPT = "unservable_prompt"
    REQUEST_REFUSED = "request_refused"
    WRONG_STOP_TOKEN = "wrong_stop_token"
    ADAPTER_NOT_APPLIED = "adapter_not_applied"
    TUNING_UNDETECTED = "tuning_undetected"
    SAMPLING = "sampling"
    TOOL_GRAMMAR = "tool_grammar"
    QUANTIZATION = "quantization"
    WRONG_WEIGHTS = "wrong_weights"

    def finding(
        self, message: str, probes: Iterable["Probe"] = (), *, is_mismatch: bool = True, advice: str = ""
    ) -> Finding:
        rows = sorted({probe.row for probe in probes if probe.row is not None})
        severity = Severity.MAJOR if is_mismatch else Severity.MINOR
        return Finding(self.value, severity, message, rows, advice=advice or _ADVICE[self])


_USE_EXPORTED_TEMPLATE = (
    "serve the run's export with its own template (in Ollama, create it from its Modelfile)"
)
_ADVICE = {
    Cause.MISSING_TEMPLATE: _USE_EXPORTED_TEMPLATE,
    Cause.WRONG_TEMPLATE: _USE_EXPORTED_TEMPLATE,
    Cause.DOUBLED_BOS: "turn off add_bos_token, or take the extra token out of the server's template",
    Cause.MISSING_BOS: "turn on add_bos_token, or start the server's template with the token",
    Cause.DEFAULT_SYSTEM_PROMPT: (
        "serve an export that has the trained system prompt (a private one needs --allow-private), "
        "or send it with every request"
    ),
    Cause.TEMPLATE_VARIABLES: "serve the run's export, whose template has them as defaults",
    Cause.WRONG_TOKENIZER: "export the run again; in a GGUF file, check tokenizer.ggml.pre",
    Cause.REQUEST_REFUSED: "check the server's template, its context size, and that it allows tools",
    Cause.WRONG_STOP_TOKEN: "make the run's stop token the model's EOS token, and remove other stop strings",
    Cause.ADAPTER_NOT_APPLIED: "serve the run's export, and ask for it by its own name",
    Cause.TUNING_UNDETECTED: "compare more or longer replies, or use a server that gives log-probabilities",
    Cause.SAMPLING: "set the server's repetition penalty to 1 (in a Modelfile, PARAMETER repeat_penalty 1)",
    Cause.TOOL_GRAMMAR: "train on calls that follow their schemas, with their arguments in the same order",
    Cause.QUANTIZATION: "measure the cost with eval, or export with more bits, such as q8_0",
    Cause.WRONG_WEIGHTS: "check that it serves this run and checkpoint, or export the run again",
}
