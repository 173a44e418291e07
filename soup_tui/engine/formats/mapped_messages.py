"""Applies the mappings that say what a dataset's messages call their keys and their speakers."""

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.column_mapping import MESSAGE_KEYS, MESSAGE_ROLES, Mapping
from soup_tui.engine.storage.embedded_lists import embedded_list

_ROLE_KEYS = ("role", "from")


def with_standard_messages(record: Record, mapping: Mapping) -> Record:
    """Return the record with the usual keys and role names in every column that holds messages."""
    keys = {name: MESSAGE_KEYS[meaning] for meaning, name in mapping if meaning in MESSAGE_KEYS}
    roles = {name: MESSAGE_ROLES[meaning] for meaning, name in mapping if meaning in MESSAGE_ROLES}
    if not keys and not roles:
        return record

    def standard_message(message: object) -> object:
        if not isinstance(message, dict):
            return message
        renamed = {key: value for key, value in message.items() if key not in keys}
        renamed |= {keys[key]: value for key, value in message.items() if key in keys}
        role_key = next((key for key in _ROLE_KEYS if key in renamed), None)
        if role_key is None:
            return message
        renamed[role_key] = roles.get(str(renamed[role_key]), renamed[role_key])
        return renamed

    def standard_column(value: object) -> object:
        # A CSV file stores a list as text.
        messages = embedded_list(value) if isinstance(value, str) and value.startswith("[") else value
        if not isinstance(messages, list):
            return standard_message(value)
        standard = list(map(standard_message, messages))
        return value if standard == messages else standard

    return {column: standard_column(value) for column, value in record.items()}
