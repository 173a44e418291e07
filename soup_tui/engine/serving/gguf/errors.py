"""Why a GGUF file cannot be written."""

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.wording import option_name


class NoConverterError(SoupError):
    """Neither llama.cpp's converter nor Ollama was found."""


class CannotConvertError(SoupError):
    """One converter cannot convert this model, though the other might."""


def how_to_get_llama_cpp() -> str:
    return (
        "run `git clone --depth 1 https://github.com/ggml-org/llama.cpp` "
        f"and give that folder as {option_name('llama_cpp')}"
    )
