from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from soup_tui.display.charts import Series, line_chart
from soup_tui.display.diff import inline
from soup_tui.display.document import Tone, line, single_line, wrap

texts = st.text(st.sampled_from("ab 中🎈\n\t\x1b\r\u202e\x9b[]/"), max_size=80)


def plain(spans):
    return "".join(text for text, _ in spans)


@given(texts, st.integers(8, 30))
def test_wrapped_lines_fit_hold_no_control_and_lose_no_letter(text, width):
    lines = [plain(spans) for spans in wrap([line(text)], width)]
    assert all(cell_len(each) <= width and each.isprintable() for each in lines)
    assert [c for c in "".join(lines) if c in "ab中🎈"] == [c for c in text if c in "ab中🎈"]


@given(texts, st.integers(0, 30))
def test_a_single_line_has_exactly_its_width(text, width):
    shown = plain(single_line([(text, Tone.PLAIN)], width))
    assert (cell_len(shown), shown.isprintable()) == (width, True)


def test_a_diff_can_be_read_without_colour():
    assert plain(inline("the red fox ran", "the grey fox ran")) == "the [-red-]{+grey+} fox ran"
    assert plain(inline("今天天气很好", "今天天气不好")) == "今天天气[-很-]{+不+}好"


def test_a_falling_loss_is_drawn_from_top_left_to_bottom_right():
    lines = [plain(spans) for spans in line_chart([Series([(0, 2.0), (10, 1.0)], Tone.KEY)], 10, 30, 6)]
    assert {cell_len(each) for each in lines} == {30}
    assert (lines[0][:8].split(), lines[-2][:8].split()) == (["2.00", "┤"], ["1.00", "┤"])
    assert " " not in (lines[0][8], lines[-2][-1])
