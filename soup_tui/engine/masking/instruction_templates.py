"""Builds a chat template from an Alpaca-style prompt, which has places for an instruction and an input."""

import json
from string import Formatter
from typing import NamedTuple

# A template that names this variable gets its value written in, so that it also works outside soup-tui.
ADDS_BOS = "tokenizer_adds_bos"
# A message's `input_at` is where its input begins, after the instruction and a line break.
_FIELDS_WITH_INPUT = {
    "instruction": "message.content[:message.input_at][:-1]",
    "input": "message.content[message.input_at:]",
}
_FIELDS_WITHOUT_INPUT = {"instruction": "message.content", "input": "''"}


class InstructionPrompt(NamedTuple):
    """The text before a reply, as Python format strings with the fields {instruction} and {input}."""

    with_input: str
    without_input: str

    def chat_template(self) -> str:
        """The Jinja source. It has no place for a system message. Raises ValueError for any other field."""
        return (
            f"{{{{ bos_token if {ADDS_BOS} else '' }}}}"
            "{% for message in messages %}{% if message.role == 'user' %}"
            f"{{% if message.input_at is defined %}}{_as_jinja(self.with_input, _FIELDS_WITH_INPUT)}"
            f"{{% else %}}{_as_jinja(self.without_input, _FIELDS_WITHOUT_INPUT)}{{% endif %}}"
            "{% elif message.role == 'assistant' %}{{ message.content + eos_token }}{% endif %}{% endfor %}"
        )


def _as_jinja(prompt: str, fields: dict[str, str]) -> str:
    expressions = []
    for text, field, _, _ in Formatter().parse(prompt):
        if text:
            expressions.append(json.dumps(text, ensure_ascii=False))
        if field is not None and field not in fields:
            raise ValueError(f"A prompt has no field {field!r}.")
        if field:
            expressions.append(fields[field])
    return "".join(f"{{{{ {expression} }}}}" for expression in expressions)


_REQUEST = "Write a response that appropriately completes the request."
# Stanford Alpaca's prompt, in two parts, as other trainers also use its preamble with other turns.
ALPACA_PREAMBLE = InstructionPrompt(
    "Below is an instruction that describes a task, paired with an input that provides further context. "
    + _REQUEST,
    "Below is an instruction that describes a task. " + _REQUEST,
)
ALPACA = InstructionPrompt(
    ALPACA_PREAMBLE.with_input
    + "\n\n### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
    ALPACA_PREAMBLE.without_input + "\n\n### Instruction:\n{instruction}\n\n### Response:\n",
)
