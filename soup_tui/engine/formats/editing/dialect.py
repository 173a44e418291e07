"""How one row spells its messages, so that new and changed ones can be spelled the same way."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.column_mapping import FLAG_MEANINGS, Mapping
from soup_tui.engine.formats.dialects.content_parts import read_content
from soup_tui.engine.formats.dialects.message_fields import MessageFields
from soup_tui.engine.formats.example import Part, Role, Turn, Turns
from soup_tui.engine.formats.loss_flags import ALL_FLAG_NAMES, INVERTED_FLAG_NAMES, read_flag
from soup_tui.engine.formats.mapped_messages import with_standard_messages
from soup_tui.engine.formats.message_reading import CALL_ROLES, read_messages, role_named
from soup_tui.engine.formats.message_writing import SHAREGPT_SPEAKERS

_CONTENT_KEYS = ("content", "value", "text", "contents", "content_parts", "parts")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


def key_among(message: Record, *names: str) -> str | None:
    """Return the key that has the first of these names, as the message spells it. It may hold null."""
    if message.get(names[0]) is not None:
        return names[0]
    fields = MessageFields(message)
    if name := fields.find(*names):
        return fields.keys[name]
    return next((name for name in names if name in message), None)


class Dialect:
    """The keys, speaker names and kinds of content that a row's messages use.

    With `has_tags`, tool calls and results are written as Hermes tags in the text.
    """

    def __init__(self, messages: list[Any], mapping: Mapping, *, has_tags: bool) -> None:
        self._messages = [message for message in messages if isinstance(message, dict)]
        self._mapping = mapping
        self._mapped = dict(mapping)
        self.has_tags = has_tags

    def read(self, messages: list[Any]) -> Turns:
        """Read messages on their own, without what the rest of the row adds to them."""
        if self._mapping:
            messages = with_standard_messages({"messages": messages}, self._mapping)["messages"]
        is_gemini = isinstance(messages[0], dict) and "parts" in messages[0]
        return read_messages(messages, "user" if is_gemini else None)

    def role_key(self, message: Record) -> str | None:
        mapped = self._mapped.get("role_key")
        return mapped if mapped in message else key_among(message, "role", "from")

    def content_key(self, message: Record) -> str | None:
        mapped = self._mapped.get("content_key")
        return mapped if mapped in message else key_among(message, *_CONTENT_KEYS)

    def _speakers(self) -> Iterator[tuple[Record, str, str]]:
        for message in self._messages:
            if key := self.role_key(message):
                yield message, key, str(message[key])

    def speaker(self, role: Role) -> str:
        """Return what the row calls a role."""
        if mapped := self._mapped.get(f"{role}_role"):
            return mapped
        is_sharegpt = False
        for _, key, speaker in self._speakers():
            if role_named(speaker) is role:
                return speaker
            is_sharegpt = key.lower() == "from"
        if role is Role.ASSISTANT and any("parts" in message for message in self._messages):
            return "model"
        return SHAREGPT_SPEAKERS[role] if is_sharegpt else role.value

    def is_call_speaker(self, speaker: object) -> bool:
        """Return whether messages of this speaker hold tool calls in place of their text."""
        return speaker in (*CALL_ROLES, self._mapped.get("call_role", 0))

    @cached_property
    def call_speaker(self) -> str | None:
        """The speaker of messages that hold nothing but tool calls, if the row has or would have one."""
        speakers = list(self._speakers())
        for _, _, speaker in speakers:
            if self.is_call_speaker(speaker):
                return speaker
        is_sharegpt = any(key == "from" for _, key, _ in speakers)
        return "function_call" if is_sharegpt and not self.has_tags and not self.call_example else None

    def blank(self, role: Role) -> Record:
        """Return a message with no content yet."""
        for message, role_key, _ in self._speakers():
            if content_key := self.content_key(message):
                values = {role_key: self.speaker(role), content_key: ""}
                blank: Record = {key: values[key] for key in message if key in values}
                return blank | {content_key: []} if self._has_only_lists else blank
        return {"role": role.value, "content": ""}

    @property
    def _has_only_lists(self) -> bool:
        keys = ((message, self.content_key(message)) for message, _, _ in self._speakers())
        return all(isinstance(message[key], list) for message, key in keys if key)

    def part_example(self, kind: type[Part]) -> tuple[Any, Part] | None:
        """Return an item of some message's content list that holds this kind of part, and that part."""
        return self._part_examples.get(kind)

    @cached_property
    def _part_examples(self) -> dict[type, tuple[Any, Part]]:
        examples: dict[type, tuple[Any, Part]] = {}
        for message in self._messages:
            content = message.get(self.content_key(message) or "")
            for item in content if isinstance(content, list) else ():
                with suppress(RowError):
                    for part in read_content([item])[:1]:
                        if not isinstance(part, Turn) and getattr(part, "text", True):
                            examples.setdefault(type(part), (item, part))
        return examples

    @cached_property
    def call_example(self) -> Any:
        """An entry of some message's `tool_calls`, or None."""
        lists = (message.get("tool_calls") for message in self._messages)
        return next((calls[0] for calls in lists if calls and isinstance(calls, list)), None)

    def reasoning_key(self, message: Record) -> str:
        """Return the key that holds a message's reasoning as text, or that would."""
        for each in (message, *self._messages):
            key = key_among(each, *_REASONING_KEYS)
            if key and isinstance(each[key], str):
                return key
        return _REASONING_KEYS[0]

    def with_flag(self, message: Record, train: bool | None) -> Record:
        """Set or remove a message's loss flag, under the name and of the type that the row uses."""
        flags = self._flags(message)
        if train is None:
            return {key: value for key, value in message.items() if key not in flags}
        mapped = {key: True for meaning, key in self._mapping if meaning in FLAG_MEANINGS}
        flags = flags or next(filter(None, map(self._flags, self._messages)), mapped or {"train": True})
        inverted = (*INVERTED_FLAG_NAMES, self._mapped.get("mask"))
        return message | {key: flag_like(old, train is not (key in inverted)) for key, old in flags.items()}

    def _flags(self, message: Record) -> Record:
        mapped = [key for meaning, key in self._mapping if meaning in FLAG_MEANINGS]
        return {
            key: value
            for key, value in message.items()
            if (key.lower() in ALL_FLAG_NAMES or key in mapped) and read_flag(value) is not None
        }


def flag_like(original: Any, flag: bool) -> Any:
    if not isinstance(original, str):
        return type(original)(flag)
    return str(int(flag)) if original[:1].isdigit() else str(flag).lower()
