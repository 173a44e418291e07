"""Reads an error response, to tell a prompt that was blocked from a key or an account that was."""

import re

from soup_tui.engine.runtime.http import Response

_MAX_CHARACTERS = 4000
_MAX_DEPTH = 8
# Errors may quote the prompt in these fields, and a row's own words must not decide what an error means.
_QUOTED_FIELDS = ("flagged_input", "input", "prompt", "messages", "content", "body")
# A gateway may pass an error on with the status 200.
_FILTER_STATUSES = (200, 400, 403, 422, 451)
_CONTENT_FILTER = re.compile(
    r"""
    content.?(?:filter|policy|moderation|management.policy|safety)          # OpenAI, Azure and Anthropic
    | (?:input|prompt|content|message|request)\ (?:was\ |is\ |has\ been\ )?flagged
    | flagged.(?:by|for|as|input) | moderat(?:ion|ed) | prompt.injection    # OpenRouter
    | safety.(?:check|system|filter) | violat\w+\ (?:\w+\ ){0,2}usage       # xAI
    | violated\ guardrail | guardrail.(?:intervened|violation)              # LiteLLM and Bedrock
    | prohibited.content | content\ exists\ risk                            # Gemini; DeepSeek
    | data.?inspection.?failed | inappropriate\ content                     # Alibaba
    | considered\ high\ risk | 敏感内容                                      # Moonshot; Zhipu
    """,
    re.IGNORECASE | re.VERBOSE,
)
# These name the content policy too, as in Azure's "Your resource has been temporarily blocked because ...".
_SUSPENDED = re.compile(
    r"(?i)\b(?:resource|account|organi[sz]ation|subscription|key|your access) (?:has been|was|is) (?:\w+ )?"
    r"(?:blocked|suspended|terminated|deactivated|disabled|banned|flagged)"
)


def error_text(response: Response) -> str:
    """The codes and messages of an error, without any prompt that it quotes."""
    document = response.json
    if response.status == 200:
        document = document.get("error") if isinstance(document, dict) else None
    elif document is None:
        return response.body[:_MAX_CHARACTERS].decode(errors="replace")
    return _own_words(document, _MAX_DEPTH)[:_MAX_CHARACTERS]


def _own_words(value: object, depth: int) -> str:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in _QUOTED_FIELDS]
    if isinstance(value, list) and depth:
        return "\n".join(_own_words(item, depth - 1) for item in value)
    return value if isinstance(value, str) else ""


def is_suspended(response: Response) -> bool:
    """Whether the provider has blocked the account or its key."""
    return bool(_SUSPENDED.search(error_text(response)))


def is_blocked_prompt(response: Response) -> bool:
    """Whether a content filter refused this one prompt, or the reply to it."""
    if response.status not in _FILTER_STATUSES or is_suspended(response):
        return False
    has_flagged_input = response.status == 403 and b'"flagged_input"' in response.body
    return has_flagged_input or bool(_CONTENT_FILTER.search(error_text(response)))
