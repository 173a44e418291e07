"""A Modelfile's numeric parameters, where Ollama's defaults would change the model's replies."""

from contextlib import suppress

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.metrics.case_encoding import encode_case
from soup_tui.engine.serving.prompt_format import PromptFormat

# Ollama's own context is at least this long, and longer where there is more GPU memory.
_SMALLEST_DEFAULT_CONTEXT = 4096
# What transformers samples with where a generation config does not say.
_SAMPLING_DEFAULTS = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0}


def numeric_parameters(prompt_format: PromptFormat) -> dict[str, float]:
    config = prompt_format.generation_config
    parameters = {"repeat_penalty": _number(config, "repetition_penalty", 1.0)}
    if config.get("do_sample"):
        parameters |= {name: _number(config, name, default) for name, default in _SAMPLING_DEFAULTS.items()}
        parameters["top_k"] = int(parameters["top_k"])
    else:
        parameters["temperature"] = 0
    trained_length = prompt_format.settings.max_length or _longest_case(prompt_format)
    if trained_length > _SMALLEST_DEFAULT_CONTEXT:
        parameters["num_ctx"] = trained_length
    return parameters


def _number(config: Record, name: str, default: float) -> float:
    value = config.get(name)
    return value if type(value) in (int, float) and value is not None else default


def _longest_case(prompt_format: PromptFormat) -> int:
    """The tokens of the case that has the most text."""
    cases = prompt_format.cases
    longest = max(cases, key=lambda case: (len(repr(case.example)), len(case.prompt)), default=None)
    with suppress(RowError):
        sequences = encode_case(prompt_format.settings, longest).sequences if longest else ()
        return max((len(sequence.labels) for sequence in sequences), default=0)
    return 0
