"""What a conversion to GGUF did."""

from dataclasses import dataclass

from soup_tui.engine.core.findings import Finding


@dataclass(frozen=True, kw_only=True)
class GgufReport:
    """`converter` is llama.cpp or Ollama. `file_type` is that of the weights, such as F16 or Q4_K_M.

    Notes and findings may quote local paths and a few trained tokens, so they are not for the export itself.
    """

    converter: str
    file_type: str
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
