"""The dialog that shows the topic map."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from soup_tui.display.topics import example_lines, topic_line, topic_plot
from soup_tui.engine.selection.topics import Topic
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList


class TopicsDialog(Dialog):
    """Lists the topics beside their scatter plot, above the example rows of the current one."""

    DEFAULT_CSS = """
    TopicsDialog {
        #frame { width: 100%; max-width: 180; height: 90%; padding: 0; }
        Horizontal { height: 1fr; }
        LineList { width: 72%; max-width: 90; background: $surface; }
        #map { width: 1fr; height: 1fr; }
        #examples { height: 30%; max-height: 8; border-top: solid $panel; }
    }
    """
    BINDINGS = [
        key("enter", "pick", "rows", "Show the topic's rows", show=True),
        key("n", "name", "name with an LLM", "Ask an LLM to name the topics", show=True),
    ]

    def __init__(
        self, topics: Sequence[Topic], accept: Callable[[Topic], object], name_with_llm: Callable[[], object]
    ) -> None:
        super().__init__("topics")
        self._topics = topics
        self._accept = accept
        self._name_with_llm = name_with_llm
        self._map = Canvas()
        self._map.id = "map"
        self._examples = Canvas()
        self._examples.id = "examples"
        self.list = LineList(
            lambda index, _: topic_line(topics[index]),
            moved=self._highlight,
            picked=lambda _: self.action_pick(),
        )

    def body(self) -> ComposeResult:
        yield Horizontal(self.list, self._map)
        yield self._examples

    def on_mount(self) -> None:
        self.list.update(len(self._topics))
        self.set_focus(self.list)
        self._highlight(0)

    def _highlight(self, index: int) -> None:
        self._map.show(partial(topic_plot, self._topics, self._topics[index]))
        self._examples.show(lambda width, _: example_lines(self._topics[index], width))

    def action_name(self) -> None:
        self.answer(self._name_with_llm)

    def action_pick(self) -> None:
        self.answer(self._accept, self._topics[self.list.cursor])
