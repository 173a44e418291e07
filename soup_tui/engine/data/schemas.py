"""JSON Schema, which never fetches what a schema refers to."""

from typing import Any

from jsonschema import SchemaError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from soup_tui.engine.errors import InputError
from soup_tui.engine.text import clip


class Schema:
    def __init__(self, schema: Any) -> None:
        try:
            kind = validators.validator_for(schema, validators.Draft202012Validator)
            kind.check_schema(schema)
        except (SchemaError, TypeError, AttributeError) as error:
            raise InputError(f"The schema is not valid: {getattr(error, 'message', error)}.") from None
        self._validator = kind(schema, registry=Registry())

    def fault(self, value: Any) -> str | None:
        try:
            return next((clip(each.message, 200) for each in self._validator.iter_errors(value)), None)
        except (Unresolvable, RecursionError):
            raise InputError("The schema refers to something that is not in it.") from None
