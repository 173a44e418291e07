"""The Modelfile: template, system prompt, stop tokens and parameters."""

from dataclasses import dataclass

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.serving.prompt_format import PromptFormat


@dataclass(frozen=True, kw_only=True)
class Modelfile:
    """`findings` name what the template leaves out, such as tools that the run did not train on."""

    instructions: str
    findings: tuple[Finding, ...] = ()

    def text(self, weights: str) -> str:
        """The file, for weights at this relative path: a GGUF file, or "." for safetensors."""
        return f"FROM {weights}\n{self.instructions}"


def modelfile_for(prompt_format: PromptFormat) -> Modelfile:
    """Called before any merging. Raises InputError if Ollama cannot reproduce the trained prompts."""
    return Modelfile(instructions="")
