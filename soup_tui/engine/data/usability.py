"""Whether an Example can be trained on, whatever the model."""

import json

from soup_tui.engine.data.example import Example, Kind, Media, Reasoning, Role, Text, Turn, Turns
from soup_tui.engine.data.records import has_surrogate
from soup_tui.engine.findings import Issue


def issues_of(example: Example) -> list[Issue]:
    if example.kind is Kind.PREFERENCE:
        issues = _reply_issues(example.chosen, "the chosen reply")
        issues += _reply_issues(example.rejected, "the rejected reply")
        if example.chosen == example.rejected:
            issues.append(Issue("identical_pairs", "chosen and rejected are the same"))
    else:
        issues = _reply_issues(example.turns, "the text" if example.kind is Kind.TEXT else "a reply")
    if _has_surrogate(example):
        issues.append(Issue("invalid_text", "the text holds half of a character (a lone surrogate)"))
    return issues


def _reply_issues(turns: Turns, name: str) -> list[Issue]:
    replies = [turn for turn in turns if turn.role is Role.ASSISTANT]
    if not replies:
        return [Issue("no_reply", "there is no reply to train on")]
    trained = [turn for turn in replies if turn.train is not False]
    if not trained:
        return [Issue("no_reply", "every reply is flagged as not to be trained")]
    return [Issue("empty_reply", f"{name} is empty")] if any(map(_is_empty, trained)) else []


def _is_empty(turn: Turn) -> bool:
    return all(isinstance(part, Text | Reasoning) and not part.text.strip() for part in turn.parts)


def _has_surrogate(example: Example) -> bool:
    structured: list[object] = [*example.tools]
    for turn in example.all_turns:
        for part in turn.parts:
            if isinstance(part, Text | Reasoning):
                if has_surrogate(part.text):
                    return True
            elif not isinstance(part, Media):
                structured += part.name, part.arguments
    return bool(structured) and has_surrogate(json.dumps(structured, ensure_ascii=False))
