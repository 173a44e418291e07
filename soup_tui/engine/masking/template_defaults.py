"""Writes a run's template variables and system prompt into its chat template, as defaults.

A server knows only the template. With these in it, a client that sends neither still gets the trained prompt.
"""

import json

from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.template import Template

# One template, or several by name, as a tokenizer holds them.
ChatTemplates = str | dict[str, str]


def with_defaults(
    templates: ChatTemplates, variables: Record, system_prompt: str | None = None
) -> ChatTemplates:
    """The same templates, which use these values where a request gives none."""
    if isinstance(templates, str):
        return _defaults(templates, variables, system_prompt) + templates
    return {name: _defaults(source, variables, system_prompt) + source for name, source in templates.items()}


def _defaults(source: str, variables: Record, system_prompt: str | None) -> str:
    """Statements that write no text. Jinja removes the line break after each, as `trim_blocks` is on."""
    statements = [
        _set_if(f"{name} is not defined or {name} is none", name, _literal(value))
        for name, value in Template(source, variables).variables.items()
    ]
    if system_prompt is not None:
        system_message = _literal([{"role": "system", "content": system_prompt}])
        lacks_system = "messages and messages[0]['role'] not in ['system', 'developer']"
        statements.append(_set_if(lacks_system, "messages", f"{system_message} + messages"))
    # The template that a run saved has its variables already.
    return "".join(statement for statement in statements if statement not in source)


def _set_if(condition: str, name: str, value: str) -> str:
    return f"{{% if {condition} %}}{{% set {name} = {value} %}}{{% endif %}}\n"


def _literal(value: object) -> str:
    """A JSON value in Jinja's syntax, which differs only in `none`."""
    if value is None:
        return "none"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
