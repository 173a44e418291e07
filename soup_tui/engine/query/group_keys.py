"""Turns the values that rows are grouped by into keys, and keys back into values and SQL conditions.

A column's type may differ between batches, as when most ids are numbers and a few are text. So a key is text,
in which 1 and "1" are equal, and its type is decided once every row has been seen.
"""

from soup_tui.engine.query.columns import sql_value

_LIST_SEPARATOR = ", "
# Beyond this, a float that looks whole may be written with an exponent.
_MAX_WHOLE_FLOAT = 2**53

Value = float | bool | str | None


def key_of(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return _LIST_SEPARATOR.join(str(key_of(item)) for item in value if item is not None)
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_WHOLE_FLOAT:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class GroupKey:
    """One of the expressions that rows are grouped by, and the types that its values have had."""

    def __init__(self, name: str, expression: str) -> None:
        self.name = name
        self.expression = expression
        self._types: set[type] = set()

    def keys_of(self, values: list[object]) -> list[str | None]:
        self._types.update(type(value) for value in values if value is not None)
        return list(map(key_of, values))

    def value_of(self, key: str | None) -> Value:
        if key is None:
            return None
        if self._types == {bool}:
            return key == "true"
        if self._types <= {int, float}:
            return int(key) if key.removeprefix("-").isdecimal() else float(key)
        return key

    def condition(self, key: str | None) -> str:
        """Returns the SQL condition that holds for the rows with this key."""
        if key is None:
            return f"{self.expression} IS NULL"
        operand = self.expression
        if list in self._types:
            operand = f"ARRAY_TO_STRING({operand}, {sql_value(_LIST_SEPARATOR)})"
        elif not self._types <= {str, bool, int, float}:
            operand = f"CAST({operand} AS VARCHAR)"
        return f"{operand} = {sql_value(self.value_of(key))}"
