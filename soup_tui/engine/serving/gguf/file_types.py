"""The types of a GGUF file's weights, and which of them the programs at hand can write."""

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.serving.gguf.llama_cpp import quantization_types
from soup_tui.engine.serving.gguf.private_ollama import OLLAMA_TYPES
from soup_tui.engine.serving.gguf.programs import Programs

FLOAT_TYPES = ("F32", "F16", "BF16")
# llama.cpp's converter writes these by itself.
SCRIPT_TYPES = (*FLOAT_TYPES, "Q8_0")

_ALIASES = {"FP32": "F32", "FP16": "F16", "Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}
_NEED_IMPORTANCE_MATRIX = (
    "IQ1_S",
    "IQ1_M",
    "IQ2_XXS",
    "IQ2_XS",
    "IQ2_S",
    "IQ2_M",
    "IQ3_XXS",
    "IQ3_XS",
    "Q2_K_S",
)
_K_QUANT_BLOCK = 256


def checked_file_type(quant: str, programs: Programs) -> str:
    """The type's name as llama.cpp spells it. Raises InputError if the programs cannot write it."""
    file_type = _ALIASES.get(quant.upper(), quant.upper())
    given = option_name("quant", quant)
    if file_type in _NEED_IMPORTANCE_MATRIX:
        raise InputError(
            f"{given} needs an importance matrix. Export without {option_name('quant')}, "
            "and then run llama.cpp's llama-imatrix and llama-quantize."
        )
    available = [name.lower() for name in _available_types(programs)]
    if file_type.lower() in available:
        return file_type
    choices = f"The types are {', '.join(available)}."
    if programs.llama_quantize:
        raise InputError(
            f"{given} is not a type of llama-quantize{suggestion(quant.lower(), available)} {choices}"
        )
    raise InputError(
        f"{given} is not a type that can be written here. {choices} "
        "For llama.cpp's others, put its llama-quantize on the PATH."
    )


def _available_types(programs: Programs) -> list[str]:
    if programs.llama_quantize:
        unusable = {*_ALIASES, *_NEED_IMPORTANCE_MATRIX}
        return [name for name in quantization_types(programs.llama_quantize) if name not in unusable]
    return list(OLLAMA_TYPES if programs.ollama else SCRIPT_TYPES)


def precision_notes(merged_type: str, converted_type: str, file_type: str, quant: str | None) -> list[str]:
    """Says so if a converter rounded weights that the user wanted to keep."""
    if merged_type == "F32" and converted_type == "F16" and quant in (None, "F32"):
        kept = ", and F32 only stores those in more bits" if file_type == "F32" else ""
        return [f"Ollama's converter rounds fp32 weights to F16{kept}. llama.cpp's can keep them."]
    return []


def block_size_notes(file_type: str, width: int) -> list[str]:
    if "_K" in file_type and width % _K_QUANT_BLOCK:
        return [
            f"{file_type} needs rows of a multiple of {_K_QUANT_BLOCK} weights and this model's have "
            f"{width:,}, so most tensors are in a larger type."
        ]
    return []
