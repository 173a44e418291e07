"""Tells Ollama how to take a reply apart, which it infers from the shape of a template.

See its thinking/template.go and tools/template.go. They look for `.Thinking` and `.ToolCalls`, and pass over
`$message.Thinking`, so one block that never runs can declare the tags.
"""

from soup_tui.engine.inference.reply_reading.learning import markup_of
from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.serving.ollama.derivation import DerivedTemplate
from soup_tui.engine.serving.ollama.probes import Feature
from soup_tui.engine.serving.ollama.request import ChatRequest
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts


def declarations(derived: DerivedTemplate, prompts: TrainedPrompts) -> str:
    """The block, or nothing if replies are plain text.

    Without `.Tools`, Ollama refuses a request that has any.
    """
    lines = []
    tags = _reasoning_tags(prompts) if Feature.REASONING in derived.features else None
    if tags and all(map(_is_plain_text, tags)):
        lines.append("{{ range .Messages }}" + "{{ .Thinking }}".join(tags) + "{{ end }}")
    if derived.call_tag and _is_plain_text(derived.call_tag):
        lines.append("{{ .Tools }}{{ if .ToolCalls }}" + derived.call_tag + " {{ end }}")
    if not lines:
        return ""
    comment = "{{- /* This block is not rendered. Ollama reads from it how replies are marked up. */ -}}"
    return "\n".join([comment, "{{- if false }}", *lines, "{{- end }}", ""])


def _is_plain_text(tag: str) -> bool:
    return tag.isprintable() and "{{" not in tag and '"""' not in tag


def _reasoning_tags(prompts: TrainedPrompts) -> tuple[str, str] | None:
    """None if the template has no place for reasoning, or if its generation prompt has closed the block."""
    prompt = (prompts.render(ChatRequest([{"role": "user", "content": "Hello."}], (), {})) or "").rstrip()
    tags = None
    if prompt.endswith(THINK) or prompts.format.settings.reasoning_format == "inline":
        tags = (THINK, END_THINK)
    for block in markup_of(prompts.template).reasoning:
        opener = block.closer.replace("/", "")
        if block.opener.fullmatch(opener):
            tags = (opener, block.closer)
    return None if tags and prompt.endswith(tags[1]) else tags
