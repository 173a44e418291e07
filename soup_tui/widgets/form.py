"""A form generated from declared options."""

from collections.abc import Collection, Mapping, Sequence
from types import NoneType
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from soup_tui.display.cells import drawable, drawable_line
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import Parameter
from soup_tui.engine.inference.model_options import may_name_provider
from soup_tui.widgets.provider_input import ProviderInput
from soup_tui.widgets.text_input import TextInput

# For each field that picks a provider: the fields that override a saved one's settings, and which setting.
_OVERRIDING_FIELDS = {
    "provider": {"model": "model", "base_url": "base_url", "api_version": "api_version"},
    "judge_provider": {"judge_model": "model", "judge_api_base": "base_url"},
}


class Choice(Widget, can_focus=True):
    """A field that holds one of a few values. Space and the left and right arrows cycle through them."""

    BINDINGS = [
        Binding("space,right", "cycle(1)", priority=True),
        Binding("left", "cycle(-1)", priority=True),
    ]

    class Changed(Message):
        pass

    def __init__(self, choices: Sequence[str], value: str) -> None:
        super().__init__()
        self._choices = list(choices)
        self.value = value

    def render(self) -> Content:
        return Content(f"‹ {drawable_line(self.value) or 'default'} ›")

    def on_click(self) -> None:
        self.action_cycle(1)

    def action_cycle(self, step: int) -> None:
        index = self._choices.index(self.value) if self.value in self._choices else -1
        self.value = self._choices[(index + step) % len(self._choices)]
        self.refresh()
        self.post_message(self.Changed())


class Form(Vertical):
    """A field for each option, above a line with the focused field's help or error.

    A field that is left blank takes its default.
    """

    DEFAULT_CSS = """
    Form {
        & > VerticalScroll { height: 1fr; scrollbar-size-vertical: 1; }
        Horizontal { height: 1; }
        .section { color: $text-secondary; text-style: bold; }
        .name { color: $foreground 60%; max-width: 55%; padding-right: 1; }
        .name { text-wrap: nowrap; text-overflow: ellipsis; }
        .name.-focused { color: $text-primary; text-style: bold; }
        Input, Choice { width: 1fr; height: 1; background: $foreground 5%; }
        Choice { text-wrap: nowrap; text-overflow: ellipsis; }
        Input:focus, Choice:focus { background: $primary 20%; background-tint: transparent; }
        .help { height: 3; padding-top: 1; color: $foreground 60%; }
        .help.-error { color: $text-error; }
    }
    """
    # With priority, the focus moves before the keys that were typed ahead are routed.
    BINDINGS = [
        Binding("down", "step(1)", priority=True),
        Binding("up", "step(-1)", priority=True),
        Binding("tab", "app.focus_next", priority=True),
        Binding("shift+tab", "app.focus_previous", priority=True),
    ]

    class Changed(Message):
        pass

    def __init__(self, parameters: Sequence[Parameter], values: Mapping[str, Any], classes: str = "") -> None:
        super().__init__(classes=classes)
        self._parameters = parameters
        self._help = Static(classes="help")
        self.fields = {parameter.name: _make_field(parameter) for parameter in parameters}
        self._labels: dict[str, Static] = {}
        self._state_at_error: tuple[str, dict[str, Any]] | None = None
        self.fill(values)

    def compose(self) -> ComposeResult:
        width = max((len(name.rpartition(".")[2]) for name in self.fields), default=0) + 2
        section = ""
        with VerticalScroll(can_focus=False):
            for parameter in self._parameters:
                group, _, name = parameter.name.rpartition(".")
                if group != section:
                    section = group
                    yield Static(section, classes="section")
                label = Static(name.removesuffix("_"), classes="name")
                label.styles.width = width
                self._labels[parameter.name] = label
                yield Horizontal(label, self.fields[parameter.name])
        yield self._help

    def fill(self, values: Mapping[str, Any]) -> None:
        """Put these values in their fields, without posting `Changed`."""
        for parameter in self._parameters:
            field = self.fields[parameter.name]
            value = values.get(parameter.name, parameter.default)
            if isinstance(field, Choice):
                text = {True: "yes", False: "no"}.get(value, parameter.show(value))
                if text or not parameter.required:
                    field.value = text
                field.refresh()
            elif parameter.name in values:
                text = parameter.show(value)
                if text != field.value:
                    field.set_reactive(Input.value, text)
                    field.refresh()
        self._show_saved_values()

    def _show_saved_values(self) -> None:
        """Show a saved provider's model and URL in the fields that would override them."""
        for name, overriding in _OVERRIDING_FIELDS.items():
            field = self.fields.get(name)
            if isinstance(field, ProviderInput):
                saved = field.chosen.given() if field.chosen else {}
                defaults = {other: drawable_line(saved.get(key, "")) for other, key in overriding.items()}
                self.show_defaults({other: text for other, text in defaults.items() if other in self.fields})

    def show_defaults(self, defaults: Mapping[str, object]) -> None:
        """Show in these fields, while they are blank, defaults that depend on the other fields."""
        for name, default in defaults.items():
            field = self.fields[name]
            if isinstance(field, Input):
                field.placeholder = str(default)

    @property
    def values(self) -> dict[str, Any]:
        """The text of each field, not yet validated. `options.build` validates it."""
        verbatim = {parameter.name for parameter in self._parameters if parameter.verbatim}
        return {
            name: field.value if name in verbatim else field.value.strip()
            for name, field in self.fields.items()
        }

    @property
    def focused_field(self) -> str:
        return next((name for name, field in self.fields.items() if field is self.screen.focused), "")

    def focus_field(self, name: str = "", *, settled: Collection[str] = ()) -> None:
        """Focus this field, or else the first required one that is blank, or the first that is not `settled`.

        A field's text is selected on focus, so one stray key would replace a settled value.
        """
        if not self._parameters:
            return
        blank = (
            parameter.name
            for parameter in self._parameters
            if parameter.required and not self.values[parameter.name]
        )
        unsettled = (each for each in self.fields if each not in settled)
        name = name or next(blank, "") or next(unsettled, self._parameters[0].name)
        self.screen.set_focus(self.fields[name])

    def show_error(self, message: str) -> None:
        self._help.update(Content(drawable(message)), layout=False)
        self._help.add_class("-error")
        self._state_at_error = self.focused_field, self.values

    def _show_help(self) -> None:
        """Show the focused field's help, or its error if its text does not parse."""
        # The events of keys that were typed just before enter can arrive after its error.
        if self._state_at_error == (self.focused_field, self.values):
            return
        self._state_at_error = None
        for parameter in self._parameters:
            field = self.fields[parameter.name]
            if not field.has_focus:
                continue
            offer = field.offer if isinstance(field, ProviderInput) else ""
            self._help.update(Content(f"{offer} {parameter.help}".lstrip()), layout=False)
            self._help.remove_class("-error")
            text = field.value.strip()
            if text:
                try:
                    parameter.parse(text)
                except InputError as error:
                    self.show_error(str(error))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        # A CSS class is used because :focus-within would restyle every field on each key press.
        self.add_class("-entered")
        self._mark_focused_label()
        self._show_help()

    def on_descendant_blur(self) -> None:
        self.set_class(self.has_focus_within, "-entered")
        self._mark_focused_label()

    def _mark_focused_label(self) -> None:
        focused = self.focused_field
        for name, label in self._labels.items():
            label.set_class(name == focused, "-focused")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.on_choice_changed()

    def on_choice_changed(self) -> None:
        self._show_saved_values()
        self._show_help()
        self.post_message(self.Changed())

    def action_step(self, step: int) -> None:
        fields = list(self.fields.values())
        current = next((index for index, field in enumerate(fields) if field is self.screen.focused), 0)
        target = fields[(current + step) % len(fields)]
        self.screen.set_focus(target, scroll_visible=False)
        target.scroll_visible(animate=False)


def _make_field(parameter: Parameter) -> Input | Choice:
    choices: Sequence[str]
    if parameter.is_switch:
        choices = ("", "yes", "no") if NoneType in parameter.types else ("no", "yes")
        return Choice(choices, choices[0])
    if parameter.choices and set(parameter.types) <= {NoneType} and not parameter.many:
        choices = ("", *parameter.choices) if parameter.types else parameter.choices
        return Choice(choices, choices[0])
    field: Input
    if may_name_provider(parameter):
        field = ProviderInput()
    else:
        placeholder = parameter.show(parameter.default)
        field = TextInput(placeholder=placeholder, compact=True, password=parameter.secret)
    # A blinking cursor would keep an idle connection busy.
    field.cursor_blink = False
    return field
