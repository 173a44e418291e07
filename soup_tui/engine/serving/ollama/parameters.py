"""A Modelfile's numeric parameters, where Ollama's defaults would change the model's replies."""

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.metrics.case import Case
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
    context = _context_needed(prompt_format)
    if context > _SMALLEST_DEFAULT_CONTEXT:
        parameters["num_ctx"] = context
    return parameters


def _number(config: Record, name: str, default: float) -> float:
    value = config.get(name)
    return value if isinstance(value, int | float) else default


def _context_needed(prompt_format: PromptFormat) -> int:
    """The run's maximum length, unless its rows are far shorter. A needless context takes much memory."""
    max_length = prompt_format.settings.max_length
    longest = _longest_case(prompt_format)
    if not longest:
        return max_length or 0
    # The cases are only a sample, so this is the next power of two after twice their length.
    with_room = 1 << (2 * longest).bit_length()
    return min(with_room, max_length or with_room)


def _longest_case(prompt_format: PromptFormat) -> int:
    """The tokens of the case that has the most text, or 0 if that is not known."""
    if not prompt_format.cases:
        return 0
    longest = max(prompt_format.cases, key=_characters)
    try:
        encoded = encode_case(prompt_format.settings, longest)
    except RowError:
        return 0
    return max([len(encoded.prompt_ids), *(len(sequence.labels) for sequence in encoded.sequences)])


def _characters(case: Case) -> int:
    return len(repr((case.prompt, case.reference, case.example.tools, case.example.tokens)))
