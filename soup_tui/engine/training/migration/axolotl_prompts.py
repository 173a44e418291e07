"""Finds the chat template that writes the same prompt as one of Axolotl's dataset types or templates."""

from collections.abc import Mapping

from soup_tui.engine.masking.instruction_templates import ALPACA_PREAMBLE, InstructionPrompt

# Axolotl's templates, each with the one here that renders a conversation without tools to the same text.
SAME_TEMPLATES = {
    **{name: name for name in ("chatml", "cohere", "gemma", "gemma3", "gemma4", "llama3", "qwen3")},
    "aya": "cohere",
    "deepseek_v3": "deepseekv3",
    "gemma3n": "gemma3",
    "gemma4_unified": "gemma4",
    "mistral_v1": "mistral",
    "mistral_v2v3": "mistral_7b_v0_3",
    "mistral_v3_tekken": "mistral_nemo",
    "qwen_25": "qwen2_5",
}
# The styles of `type: alpaca:STYLE`: how each wraps Alpaca's preamble, and its prompt after that.
_ALPACA_STYLES = {
    "chat": (
        "SYSTEM: {}\n",
        InstructionPrompt("USER: {instruction}\n{input}\nASSISTANT:", "USER: {instruction}\nASSISTANT:"),
    ),
    "chatml": (
        "<|im_start|>system\n{}<|im_end|>\n",
        InstructionPrompt(
            "<|im_start|>user\n{instruction}\n{input}<|im_end|>\n<|im_start|>assistant\n",
            "<|im_start|>user\n{instruction}<|im_end|>\n<|im_start|>assistant\n",
        ),
    ),
    "phi": (
        "<|system|>\n{}<|end|>\n",
        InstructionPrompt(
            "<|user|>\n{instruction}<|end|>{input}<|assistant|>",
            "<|user|>\n{instruction}<|end|>\n<|assistant|>\n",
        ),
    ),
}


def instruction_template(dataset_type: object) -> str | None:
    """The chat_template for a dataset type that has an instruction prompt, or None for any other type."""
    if isinstance(dataset_type, Mapping):
        return _custom_template(dataset_type)
    name, _, style = str(dataset_type).partition(":")
    if name != "alpaca":
        return None
    if style in ("", "instruct"):
        return "alpaca"
    if style not in _ALPACA_STYLES:
        return None
    system_format, turn = _ALPACA_STYLES[style]
    return InstructionPrompt(
        system_format.format(ALPACA_PREAMBLE.with_input) + turn.with_input,
        system_format.format(ALPACA_PREAMBLE.without_input) + turn.without_input,
    ).chat_template()


def _custom_template(settings: Mapping[str, object]) -> str | None:
    """The template for a type that the config defines itself, or None if its formats are not valid."""
    system_prompt = settings.get("system_prompt")
    try:
        system = str(settings.get("system_format") or "{system}").format(system=system_prompt)
        preamble = system.replace("{", "{{").replace("}", "}}") if system_prompt else ""
        return InstructionPrompt(
            preamble + str(settings.get("format") or "{instruction} {input} "),
            preamble + str(settings.get("no_input_format") or "{instruction} "),
        ).chat_template()
    except (ValueError, LookupError, AttributeError):
        return None
