"""Declares each key once. The key bar, the help page and the command palette are derived from that."""

from collections.abc import Iterable
from dataclasses import replace

from textual.binding import ActiveBinding, Binding
from textual.keys import format_key
from textual.screen import Screen

from soup_tui.widgets.preferences import config_name, preferences

_SPELLINGS = {"escape": "esc", "space": "space", "enter": "enter", "tab": "tab"}
_FUNCTION_KEYS = [f"f{number}" for number in range(1, 25)]
# The default keys of every action declared so far, by its name in the config.
DEFAULT_KEYS: dict[str, set[str]] = {}


def key(keys: str, action: str, label: str, description: str, *, show: bool = False) -> Binding:
    """Declare a key binding that the user's config can remap by its `label`.

    `keys` are separated by commas. With `show`, the binding appears in the key bar.
    """
    name = config_name(label)
    DEFAULT_KEYS.setdefault(name, set()).update(keys.split(","))
    keys = preferences().keys.get(name, keys)
    # A priority binding runs before the next key is routed, so keys typed ahead reach the dialog it opens.
    return Binding(keys, action, label, show=show, tooltip=description, priority=True, id=action)


def yielding_key(keys: str, action: str, label: str, description: str, *, show: bool = False) -> Binding:
    """Declare a binding that moves to a function key if the user's config gives its keys to other actions.

    A new action is declared with this, so that a config which was written before it stays valid.
    """
    binding = key(keys, action, label, description, show=show)
    own_name = config_name(label)
    if own_name in preferences().keys:
        return binding
    taken = sorted({spell(each) for names in preferences().keys.values() for each in names.split(",")})
    names = keys.split(",")
    if free := [name for name in names if spell(name) not in taken]:
        return replace(binding, key=",".join(free))
    # Each key that is taken has its own stand-in. Terminals do not agree on what alt sends.
    spares = [name for name in _FUNCTION_KEYS if name not in taken] or _FUNCTION_KEYS
    return replace(binding, key=spares[taken.index(spell(names[0])) % len(spares)])


def first_key(binding: Binding) -> str:
    """Return the key by which messages name a binding."""
    return spell(binding.key.split(",")[0])


def is_documented(binding: Binding) -> bool:
    """Return whether a binding was declared with `key`, and so is listed in the help."""
    return binding.id == binding.action


def declared_bindings(classes: Iterable[type]) -> list[Binding]:
    """Return the bindings that these classes declare themselves, in order."""
    bindings = (binding for owner in classes for binding in vars(owner).get("BINDINGS", ()))
    return [binding for binding in bindings if isinstance(binding, Binding)]


def spell(name: str) -> str:
    """Return a key as it is shown to the user, such as `?` for Textual's `question_mark`."""
    *modifiers, base_key = name.split("+")
    return "+".join([*modifiers, _SPELLINGS.get(base_key) or format_key(base_key)])


def documented_keys(screen: Screen[object]) -> list[tuple[list[str], ActiveBinding]]:
    """Return the active keys, grouped by action. A screen's own actions come before inherited ones."""
    actions: dict[str, tuple[list[str], ActiveBinding]] = {}
    for name, active in screen.active_bindings.items():
        if is_documented(active.binding) and active.enabled:
            names, _ = actions.setdefault(active.binding.action, ([], active))
            names.append(spell(name))
    declared = declared_bindings(type(screen).__mro__)
    order: dict[str | None, int] = {}
    for index, binding in enumerate(declared):
        order.setdefault(binding.id, index)
    return [actions[action] for action in sorted(actions, key=lambda name: order.get(name, len(declared)))]


# Shared by the screens and the forms, and named in messages.
CANCEL_OPERATION = yielding_key(
    "ctrl+x", "app.cancel_operation", "cancel command", "Cancel a running command, such as an export"
)
