"""Decides whether vLLM can apply a run's adapter, and writes the `vllm serve` command for an export."""

import json
from pathlib import Path

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_files import MODEL_CONFIG, find_model_file, multimodal_class
from soup_tui.engine.inference.reply_reading.probes import KEYS, REASONING, Prober
from soup_tui.engine.serving.prompt_format import PromptFormat
from soup_tui.engine.training.merging.report import WeightType

# The values that --max-lora-rank accepts.
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
# The keys of adapter_config.json whose feature vLLM refuses, or ignores without a word.
_UNSUPPORTED_FEATURES = {
    "use_dora": "it uses DoRA",
    "modules_to_save": "it has whole layers",
    "trainable_token_indices": "it has tokens that its base lacks",
    "target_parameters": "it adapts fused experts",
    "fan_in_fan_out": "it adapts Conv1D layers",
}
# vLLM's parsers, each after the markup that tells its calls from those of the ones below it.
_TOOL_CALL_PARSERS = {
    "<tool_call>\n<function=": "qwen3_coder",
    "<arg_key>": "glm45",
    "<tool_call>": "hermes",
    "[TOOL_CALLS]": "mistral",
    "<|channel|>commentary": "openai",
    "function<\uff5ctool\u2581sep\uff5c>": "deepseek_v3",
    "<\uff5ctool\u2581sep\uff5c>": "deepseek_v31",
    '"parameters": {': "llama3_json",
}


def why_adapter_must_merge(adapter_config: Record, adapter_keys: list[str], base: str) -> str | None:
    """Why vLLM would not give the run's model if it were given the adapter, or None if it would."""
    for key, reason in _UNSUPPORTED_FEATURES.items():
        if adapter_config.get(key):
            return reason
    if adapter_config["r"] > _LORA_RANKS[-1]:
        return f"its rank is above {_LORA_RANKS[-1]}"
    if any(
        "lm_head" in key or not key.endswith((".lora_A.weight", ".lora_B.weight")) for key in adapter_keys
    ):
        return "it adapts the embeddings"
    if find_model_file(base, MODEL_CONFIG) and multimodal_class(base):
        return "its base is multimodal, and vLLM skips an adapter whose layer names are not its own"
    return None


def adapter_arguments(base: str, folder: Path, name: str, rank: int) -> list[list[str]]:
    """vLLM reads only weights from an adapter's folder, so its tokenizer and stop tokens are named apart."""
    module = f"{name}={folder}"
    if {",", "="} & set(str(folder)):  # The short form is split at these.
        module = json.dumps({"name": name, "path": str(folder)})
    return [
        ["vllm", "serve", base],
        # Otherwise the base would be served too under a name that is easily taken for the tuned model's.
        ["--served-model-name", f"{name}-base"],
        ["--enable-lora", "--max-lora-rank", str(next(each for each in _LORA_RANKS if each >= rank))],
        ["--lora-modules", module],
        ["--tokenizer", str(folder)],
        ["--generation-config", str(folder)],
    ]


def merged_arguments(folder: Path, name: str, weight_type: WeightType) -> list[list[str]]:
    """Without --dtype, vLLM would round fp32 weights to half precision."""
    return [["vllm", "serve", str(folder)], ["--served-model-name", name], ["--dtype", _DTYPES[weight_type]]]


def chat_arguments(prompt_format: PromptFormat) -> list[list[str]]:
    """The flags with which prompts are rendered, and replies are split, as the run's were."""
    if not prompt_format.is_chat:
        return []
    arguments = [["--chat-template-content-format", "string"]]
    if prompt_format.has_tools and (parser := tool_call_parser(prompt_format)):
        arguments.append(["--enable-auto-tool-choice", "--tool-call-parser", parser])
    if parser := _reasoning_parser(prompt_format):
        arguments.append(["--reasoning-parser", parser])
    return arguments


def tool_call_parser(prompt_format: PromptFormat) -> str | None:
    """The name of vLLM's parser for the calls that the template writes, if it has one."""
    call = _prober(prompt_format).whole_turn(calls=[{KEYS[0]: "a"}])
    if KEYS[0] not in call:
        # A template that knows no calls is trained with them in Hermes's tags, if the rows had those.
        return "hermes" if any(case.example.had_tool_tags for case in prompt_format.cases) else None
    return next((parser for markup, parser in _TOOL_CALL_PARSERS.items() if markup in call), None)


def _reasoning_parser(prompt_format: PromptFormat) -> str | None:
    """Both parsers take a reply with no end of a think block for reasoning, so every reply must have one."""
    references = [case.reference for case in prompt_format.cases if case.reference]
    if not references or not all(reference.reasoning for reference in references):
        return None
    prober = _prober(prompt_format)
    turn = prober.whole_turn("Yes", REASONING)
    if REASONING in turn and "</think>" not in turn:
        return None
    return (
        "qwen3"
        if prompt_format.masker.renderer(False, {}).template.uses("enable_thinking")
        else "deepseek_r1"
    )


def _prober(prompt_format: PromptFormat) -> Prober:
    return Prober(prompt_format.masker.renderer(True, {}).template)
