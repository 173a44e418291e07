"""What Ollama's converter has to be told about a model, and what it leaves out of the file."""

from pathlib import Path

from gguf import GGMLQuantizationType, LlamaFileType

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.serving.gguf.errors import how_to_get_llama_cpp
from soup_tui.engine.serving.gguf.gguf_file import GgufFile, Scalar, gguf_value
from soup_tui.engine.serving.gguf.header import Metadata
from soup_tui.engine.serving.gguf.metadata import FILE_TYPE
from soup_tui.engine.serving.gguf.model_folder import rename_tensors

# The class under which Ollama converts each model_type into a file that llama.cpp loads too.
# Mistral is Llama in GGUF.
PORTABLE_CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "gemma": "GemmaForCausalLM",
    "gemma2": "Gemma2ForCausalLM",
    "gemma3_text": "Gemma3ForCausalLM",
    "phi3": "Phi3ForCausalLM",
}
# GGUF holds these kinds of RoPE scaling as plain keys, which Ollama omits, or crashes on.
SCALING_BY_KEYS = ("linear", "yarn")
_CONVERTED_SCALING = {"llama": ("linear", "llama3"), "mistral": ("linear", "llama3"), "phi3": ("longrope",)}
_LANGUAGE_MODEL_PREFIXES = {"language_model.": "", "model.language_model.": "model.", "lm_head.": "lm_head."}


def reduce_to_language_model(folder: Path, config: Record) -> Record:
    """Hide a multimodal model's other weights if Ollama converts its language model alone.

    Returns the config of what is left.
    """
    text_config = config.get("text_config") or {}
    if not is_portable(text_config):
        return config
    rename_tensors(folder, _name_in_language_model)
    return dict(text_config)


def with_ollama_class(config: Record) -> Record:
    if not is_portable(config):
        return config
    return config | {"architectures": [PORTABLE_CLASSES[config["model_type"]]]}


def config_for_conversion(config: Record) -> Record:
    """The config without the RoPE scaling that `omitted_metadata` will add."""
    # Dynamic scaling changes nothing within the model's context length.
    if is_portable(config) and scaling_type(config) in (*SCALING_BY_KEYS, "dynamic"):
        config = config | {"rope_scaling": None}
    return with_ollama_class(config)


def is_portable(config: Record) -> bool:
    return config.get("model_type") in PORTABLE_CLASSES


def scaling_type(config: Record) -> str | None:
    scaling = config.get("rope_scaling") or {}
    return scaling.get("rope_type") or scaling.get("type")


def head_size(config: Record) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _name_in_language_model(name: str) -> str | None:
    for prefix, replacement in _LANGUAGE_MODEL_PREFIXES.items():
        if name.startswith(prefix):
            return replacement + name.removeprefix(prefix)
    return None


def omitted_metadata(converted: GgufFile, config: Record) -> Metadata:
    """The keys that Ollama leaves out or gets wrong."""
    values = _rope_values(config) if is_portable(config) else {}
    metadata = {f"{converted.architecture}.{key}": gguf_value(value) for key, value in values.items()}
    # Ollama keeps BF16 weights, and labels them F16.
    if any(tensor.type == GGMLQuantizationType.BF16 for tensor in converted.tensors):
        metadata[FILE_TYPE] = gguf_value(int(LlamaFileType.MOSTLY_BF16))
    return metadata


def _rope_values(config: Record) -> dict[str, Scalar]:
    values: dict[str, Scalar] = {
        "attention.key_length": head_size(config),
        "attention.value_length": head_size(config),
        "rope.dimension_count": int(head_size(config) * config.get("partial_rotary_factor", 1)),
    }
    if "rope_theta" in config:
        values["rope.freq_base"] = float(config["rope_theta"])
    if "rope_local_base_freq" in config:
        values["rope.freq_base_swa"] = float(config["rope_local_base_freq"])
    if scaling_type(config) in SCALING_BY_KEYS:
        scaling = config["rope_scaling"]
        values["rope.scaling.type"] = str(scaling_type(config))
        values["rope.scaling.factor"] = float(scaling["factor"])
        if original_length := scaling.get("original_max_position_embeddings"):
            values["rope.scaling.original_context_length"] = original_length
    return values


def lost_in_conversion(config: Record, added_scaling: tuple[str, ...] = ()) -> list[str]:
    """What Ollama gets wrong of a portable model. `added_scaling` has the kinds that are put back."""
    lost = []
    scaling = scaling_type(config)
    if scaling not in (None, "dynamic", *added_scaling, *_CONVERTED_SCALING.get(config["model_type"], ())):
        lost.append(f"{scaling} RoPE scaling")
    # It reorders the rows of Llama's query and key weights, and not their biases.
    if config["model_type"] == "llama" and config.get("attention_bias"):
        lost.append("attention biases")
    return lost


def architecture_findings(config: Record) -> list[Finding]:
    if is_portable(config):
        advice = f"To convert it correctly, {how_to_get_llama_cpp()}."
        return [
            Finding(
                "gguf_architecture",
                Severity.MAJOR,
                f"Ollama's converter gets this model's {part} wrong.",
                advice=advice,
            )
            for part in lost_in_conversion(config, SCALING_BY_KEYS)
        ]
    message = (
        f"Ollama converts a {config.get('model_type')} model for its own engine, "
        "and llama.cpp may not load the file or may run it wrongly."
    )
    advice = f"For llama-server, {how_to_get_llama_cpp()}."
    return [Finding("gguf_architecture", Severity.MINOR, message, advice=advice)]
