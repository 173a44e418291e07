"""Renders Markdown for someone who has to judge the text, so only markup is ever left out.

Unlike a browser, it keeps HTML, entities, backslashes, line breaks, indentation and list numbers.
Whatever may be either markup or content, such as the asterisks of `2*3*4`, is taken for content.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from soup_tui.display.document import Styled


@dataclass(frozen=True)
class Markdown:
    """The layout of a Markdown text. It is parsed and drawn only as far as its lines are asked for."""

    text: str

    def lines(self, width: int) -> Iterator[Styled]:
        # The parser is slow to import, and most commands and screens never need it.
        from soup_tui.display.markdown.blocks import render

        return render(self.text, width)
