"""A view that opens part of the way down wraps what lies above only when it is scrolled to."""

from textual.app import App

from soup_tui.display.document import Block, Tone, line, wrap_spans
from soup_tui.widgets.text_view import TextView


class Recorded:
    """A layout of one line, which notes that it was drawn."""

    def __init__(self, number, drawn):
        self.number = number
        self.drawn = drawn

    def lines(self, width):
        self.drawn.add(self.number)
        return wrap_spans([(f"block {self.number}", Tone.PLAIN)], width)


class Viewer(App):
    def compose(self):
        yield TextView()


def top_line(view):
    return view.render_line(0).text.strip()


async def test_blocks_above_are_wrapped_as_the_keys_and_the_mouse_reach_them():
    drawn = set()
    async with Viewer().run_test(size=(40, 10)) as pilot:
        view = pilot.app.query_one(TextView)
        view.show([Block([], layout=Recorded(n, drawn)) for n in range(1000)], first_block=500)
        await pilot.pause()
        assert (top_line(view), min(drawn) > 450) == ("block 500", True)
        for _ in range(40):
            view.action_move(-1)
        assert top_line(view) == "block 460"
        for _ in range(30):
            view.scroll_up(animate=False)
            await pilot.pause()
        assert top_line(view) == "block 430"
        await pilot.resize_terminal(30, 10)
        assert top_line(view) == "block 430"
        await pilot.press("home")
        assert top_line(view) == "block 0"


async def test_a_marked_label_is_revealed_even_far_above():
    document = [line(f"block {n}") for n in range(300)]
    document[5] = Block([("here", Tone.PLAIN)], [("▸ ", Tone.CURRENT)])
    async with Viewer().run_test(size=(40, 10)) as pilot:
        view = pilot.app.query_one(TextView)
        view.show(document, first_block=200)
        view.reveal(Tone.CURRENT)
        await pilot.pause()
        assert top_line(view) == "block 3"
