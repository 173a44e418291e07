"""One declaration of a key, from which the key bar, the help page and the command palette are derived."""

from textual.binding import ActiveBinding, Binding
from textual.keys import format_key
from textual.screen import Screen

from soup_tui.widgets.preferences import plain_label, preferences

_SPELLINGS = {"escape": "esc", "space": "space", "enter": "enter", "tab": "tab"}
# The default keys of each label that has been declared.
DEFAULTS: dict[str, str] = {}


def key(keys: str, action: str, label: str, about: str, *, show: bool = False) -> Binding:
    """`show` puts it in the key bar. The label names it in the user's config."""
    name = plain_label(label)
    DEFAULTS[name] = ",".join(dict.fromkeys(f"{DEFAULTS.get(name, keys)},{keys}".split(",")))
    keys = preferences().keys.get(name, keys)
    # A priority binding runs before the next key is routed, so keys typed ahead reach the dialog it opens.
    return Binding(keys, action, label, show=show, tooltip=about, priority=True, id=action)


def spell(name: str) -> str:
    *modifiers, last = name.split("+")
    return "+".join([*modifiers, _SPELLINGS.get(last) or format_key(last)])


def documented_keys(screen: Screen[object]) -> list[tuple[list[str], ActiveBinding]]:
    """The keys that work now, grouped by action. A screen's own come before those that it inherits."""
    actions: dict[str, tuple[list[str], ActiveBinding]] = {}
    for name, active in screen.active_bindings.items():
        if active.binding.id == active.binding.action and active.enabled:
            actions.setdefault(active.binding.action, ([], active))[0].append(spell(name))
    declared = [
        each.id
        for owner in type(screen).__mro__
        for each in vars(owner).get("BINDINGS", ())
        if isinstance(each, Binding)
    ]
    order = {name: place for place, name in reversed(list(enumerate(declared)))}
    return sorted(actions.values(), key=lambda each: order.get(each[1].binding.id, len(declared)))
