"""How --help is laid out."""

import argparse
import re
import textwrap

# The start of an entry in a `listing`: its indent, its name and the gap after that.
_ENTRY_NAME = re.compile(r" +\S+ +")


def listing(title: str, entries: dict[str, str]) -> str:
    """A two-column list of names and descriptions, for a parser's description."""
    width = max(map(len, entries)) + 2
    lines = [f"  {name.ljust(width)}{description}" for name, description in entries.items()]
    return "\n".join([f"{title}:", *lines])


def _wrap(text: str, width: int, hanging_indent: int = 0) -> list[str]:
    """Wrap at spaces only, so that a flag such as --allow-loss is never split."""
    return textwrap.wrap(
        text, width, subsequent_indent=" " * hanging_indent, break_on_hyphens=False, break_long_words=False
    )


class HelpFormatter(argparse.HelpFormatter):
    """Wraps each line of a description to the terminal, and keeps its paragraphs and lists."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        lines = []
        for line in text.splitlines():
            entry_name = _ENTRY_NAME.match(line)
            lines += _wrap(line, width - len(indent), entry_name.end() if entry_name else 0) or [""]
        return textwrap.indent("\n".join(lines), indent)

    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        # A flag for one input file takes further words only to tell them from the dataset's.
        if getattr(action, "is_for_one_file", False):
            return str(action.metavar)
        return super()._format_args(action, default_metavar)

    def _split_lines(self, text: str, width: int) -> list[str]:
        return _wrap(" ".join(text.split()), width)
