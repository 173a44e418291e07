"""What the text around a message may depend on, as a Go template tests it and as a probe shows it."""

from collections.abc import Iterator

from soup_tui.engine.masking.sentinels import END_THINK
from soup_tui.engine.masking.template import Message
from soup_tui.engine.serving.ollama.request import ChatRequest

ROLES = ("user", "assistant", "tool", "system")


def situations(
    request: ChatRequest, literal_system_prompt: str | None
) -> Iterator[tuple[int, dict[str, bool]]]:
    """Each message's position, and each condition's value there. The end of the prompt counts as one more.

    A first system message is skipped, as a template may show it anywhere. The simplest conditions come first.
    """
    messages = request.messages
    has_system = messages[0]["role"] == "system"
    last_user = max(
        (index for index, message in enumerate(messages) if message["role"] == "user"), default=-1
    )
    previous: Message = {}
    for index in range(has_system, len(messages) + 1):
        message = messages[index] if index < len(messages) else {}
        conditions = {
            **{f'eq $role "{role}"': message.get("role") == role for role in ROLES},
            "$previous": bool(previous),
            **{f'eq $previous "{role}"': previous.get("role") == role for role in ROLES},
            "$isAfterCalls": "tool_calls" in previous,
            "$message.ToolCalls": "tool_calls" in message,
            "$.Tools": bool(request.tools),
            "$hasSystem": has_system,
            "$isLiteralSystem": has_system and messages[0]["content"] == literal_system_prompt,
            "$isThinkingOff": request.is_thinking_off,
            "$thinking": "reasoning_content" in message or END_THINK in message.get("content", ""),
            "$content": bool(message.get("content")),
            "gt $index $lastUser": bool(message) and index > last_user,
            "eq $index $lastUser": index == last_user,
            "eq $index $last": index == len(messages) - 1,
            "$hasThinkBlock": END_THINK in message.get("content", ""),
        }
        yield index, conditions
        previous = message
