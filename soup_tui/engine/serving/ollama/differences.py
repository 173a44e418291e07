"""Compares the prompt that Ollama would render with the trained one, and says why they differ."""

from itertools import pairwise
from os.path import commonprefix

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.serving.ollama.go.interpreter import GoTemplate, RefusedError
from soup_tui.engine.serving.ollama.go.syntax import quoted
from soup_tui.engine.serving.ollama.request import THINKING_SWITCH, ChatRequest, template_data

_EXCERPT_LENGTH = 40


def cannot_reproduce(what: str, reason: str) -> InputError:
    return InputError(
        f"Ollama cannot reproduce {what}: {reason}. Export with {option_name('format', 'gguf')} for "
        f"llama-server, or with {option_name('format', 'vllm')}. Both use the run's own chat template."
    )


def difference(template: GoTemplate, request: ChatRequest, expected: str) -> str | None:
    """The first place where the template's prompt is not the expected one, if there is any."""
    try:
        prompt = template.execute(template_data(request))
    except RefusedError as error:
        return f"Ollama would refuse the request: {error}"
    if prompt == expected:
        return None
    start = len(commonprefix([prompt, expected]))
    before = quoted(expected[max(0, start - _EXCERPT_LENGTH) : start])
    trained, served = (quoted(text[start : start + _EXCERPT_LENGTH]) for text in (expected, prompt))
    return f"after {before}, training has {trained} where Ollama would have {served}"


def likely_cause(request: ChatRequest) -> str:
    """A sentence to add to a difference, if Ollama is known to lose something of this request."""
    roles = [message["role"] for message in request.messages]
    if any(first == second != "tool" for first, second in pairwise([*roles, "assistant"])):
        return ". Ollama joins consecutive messages of one role"
    if any("input_at" in message for message in request.messages):
        return ". Ollama's messages do not keep an instruction apart from its input"
    if request.variables.keys() - {THINKING_SWITCH}:
        return ". Ollama takes no template variables or documents with a request"
    if request.tools:
        return (
            ". Ollama drops the order of JSON keys, the .0 of a number, and schema keywords such as default. "
            "A Modelfile can restore a tool's definition only if every row has the same tools"
        )
    return ""
