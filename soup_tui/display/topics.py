"""Shows topics as a list with their shares, and as a scatter plot."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from string import ascii_lowercase

from soup_tui.display.document import Span, Styled, Tone, single_line, truncated
from soup_tui.engine.selection.topics import Topic

_TONES = (Tone.USER, Tone.GOOD, Tone.ACCENT, Tone.WARN, Tone.BAD)


def _letter(topic: Topic) -> Span:
    index = topic.number - 1
    return ascii_lowercase[index % len(ascii_lowercase)], _TONES[index % len(_TONES)]


def topic_line(topic: Topic) -> Styled:
    """Show a topic's number, letter, share of the rows, label and row count."""
    if topic.is_thin:
        share = (f" {topic.fraction:5.1%} thin ", Tone.WARN)
    else:
        share = (f" {topic.fraction:5.1%} ", Tone.DIM)
    return [
        (f"{topic.number:>2} ", Tone.DIM),
        _letter(topic),
        share,
        (topic.label, Tone.PLAIN),
        (f"  {len(topic.rows):,}", Tone.DIM),
    ]


def example_lines(topic: Topic, width: int) -> list[Styled]:
    """Show each of a topic's example rows on one line."""
    return [
        truncated([(f"{example.row:>10,}  {example.text}", Tone.DIM)], width) for example in topic.examples
    ]


def topic_plot(topics: Sequence[Topic], selected: Topic | None, width: int, height: int) -> list[Styled]:
    """Draw a scatter plot in which each cell has the letter of the topic with the most rows there.

    A selected topic is drawn in capitals wherever it has a row, and the others are dim.
    """
    cells: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    for index, topic in enumerate(topics):
        for x, y in topic.points:
            cells[round(x * (width - 1)), round(y * (height - 1))][index] += 1

    def cell(rows_by_topic: Counter[int] | None) -> Span:
        if not rows_by_topic:
            return " ", Tone.PLAIN
        [(commonest, _)] = rows_by_topic.most_common(1)
        letter, tone = _letter(topics[commonest])
        if selected is None:
            return letter, tone
        if any(topics[index].number == selected.number for index in rows_by_topic):
            return _letter(selected)[0].upper(), Tone.KEY
        return letter, Tone.DIM

    return [single_line([cell(cells.get((x, y))) for x in range(width)], width) for y in range(height)]
