"""Rendered Markdown shows structure, fits any width, and never hides or changes what a reply says."""

import random
import re
from collections import Counter
from itertools import islice

import pytest
from rich.cells import cell_len

from soup_tui import engine
from soup_tui.display.cells import drawable
from soup_tui.display.document import Tone, text_of
from soup_tui.display.markdown import Markdown, blocks, parsing
from tests.unicode_text import SEEDS, assert_safe, draw_text

WIDE = 1 << 20


def shown(text, width=80):
    return [text_of(spans).rstrip() for spans in Markdown(text).lines(width)]


def spans_of(text):
    return [span for spans in Markdown(text).lines(80) for span in spans]


def letters(text):
    return re.sub(r"[\W_]", "", text)


@pytest.mark.parametrize(
    ("source", "line", "span"),
    [
        ("## Steps", "## Steps", (" Steps", Tone.HEADING)),
        ("a **bold** word", "a bold word", ("bold", Tone.BOLD)),
        ("an *italic* word", "an italic word", ("italic", Tone.ITALIC)),
        ("_two words_.", "two words.", ("two words", Tone.ITALIC)),
        ("**all *of* it**", "all of it", ("of", Tone.BOLD_ITALIC)),
        ("***both***", "both", ("both", Tone.BOLD_ITALIC)),
        ("这是**重点**内容", "这是重点内容", ("重点", Tone.BOLD)),
        ("costs $5 or **$6**", "costs $5 or $6", ("$6", Tone.BOLD)),
        ("call `f(*a, **b)`", "call f(*a, **b)", ("f(*a, **b)", Tone.INLINE_CODE)),
        ("``a`b``", "a`b", ("a`b", Tone.INLINE_CODE)),
        ('[docs](http://x.y/a_(b) "T")', 'docs (http://x.y/a_(b) "T")', ("docs", Tone.LINK)),
        ("![cat](/cat.png)", "!cat (/cat.png)", ("cat", Tone.LINK)),
        ("> quoted", "▎ quoted", ("quoted", Tone.PLAIN)),
        ("---", "─" * 80, ("─" * 80, Tone.DIM)),
    ],
)
def test_markup_becomes_style(source, line, span):
    assert shown(source) == [line]
    assert span in spans_of(source)


@pytest.mark.parametrize(
    "source",
    [
        "2*3*4 and 2 * 3 * 4 and x**2 + y**2 and (a)**2 + (b)**2",
        "__init__ and __main__, snake_case_name and _private_",
        "f(*args, **kwargs) and (*p)*(q) and *.py or *.txt and src/**/*.py",
        r"$a *b* c$ and \(x _a b_ y\) and \[ 1 *2* \] and \frac{a}{b}",
        "$$\na\n- b\n+ c\n$$",
        r"C:\new\*not* \_ \\ and a line that ends in \\" + "\nnext",
        "&amp; &#35; &nbsp;",
        "<think>\nhidden?\n</think>\n\n<!-- comment -->\n<script>alert(1)</script> <https://x.y>",
        "[1]: http://example.com 'Title'\n\nSee [1] and table[i](x) and [a](b).",
        "one\ntwo\n\n\n\nthree",
        "def f(x):\n  # comment #\n  y = 1\n\n  if y:\n\n      return `x`",
        "const s = `hello ${name}`;",
        "/**\n * Adds.\n *\n */",
        ">>> 1 + 1\n>= 2",
        "- old\n+ new",
        "42.",
        "-",
        "~~wrong~~ right",
        "https://x.y/_a_/*b*",
        "Title\n=====",
    ],
)
def test_what_only_looks_like_markup_stays_as_written(source):
    assert shown(source) == source.split("\n")


def test_lists_keep_their_numbers_and_hang():
    source = "3. first item that wraps\n   - inner item wraps too\n3. again\n\n10) ten"
    assert shown(source, 18) == [
        "3. first item that",
        "   wraps",
        "   • inner item",
        "     wraps too",
        "3. again",
        "",
        "10) ten",
    ]


def test_code_is_highlighted_and_its_wrapped_lines_are_marked():
    source = "```python\ndef f():\n    return first + second\n```"
    assert shown(source, 22) == ["┌ python", "│ def f():", "│     return first +", "│     ↳ second", "└"]
    for code in (source, source.replace("python", ""), "    def f():\n        pass"):
        assert ("def", Tone.ACCENT) in spans_of(code)


def test_a_fence_that_was_never_closed_stays_open():
    assert shown("```text title\n**a**") == ["┌ text title", "│ **a**"]
    assert shown("```\r\na\r\n```\r\nb") == ["┌", "│ a", "└", "b"]


TABLE = "| Name | 价格 |\n|---|--:|\n| tea 🍵 with some milk | 3 |\n| `a|b` | 12 | extra |"


def test_a_table_has_columns_then_wraps_its_cells_then_becomes_records():
    assert shown(TABLE, 40) == [
        "Name                  │ 价格 │",
        "──────────────────────┼──────┼──────",
        "tea 🍵 with some milk │    3 │",
        "a|b                   │   12 │ extra",
    ]
    assert shown(TABLE, 28)[2:5] == [
        "tea 🍵 with   │    3 │",
        "some milk     │      │",
        "──────────────┼──────┼──────",
    ]
    assert shown(TABLE, 20) == [
        "table, shown row by",
        "row",
        "Name: tea 🍵 with",
        "  some milk",
        "价格: 3",
        "────────",
        "Name: a|b",
        "价格: 12",
        "extra",
    ]


def test_control_characters_are_visible_everywhere():
    text = "# \x1b\n- `\x00`\n```\n\x07\n```\n|\x1b|\n|-|\n|\r x\ry|"
    assert re.findall("[␀-␟]", "".join(shown(text))) == list("␛␀␇␛␍␍")


LINE_STARTS = [
    "",
    "",
    "",
    "# ",
    "- ",
    "* ",
    "+ ",
    "7. ",
    "> ",
    "  ",
    "    ",
    "\t",
    "```",
    "~~~",
    "$$",
    "[r]: ",
    "<a>",
]
WHOLE_LINES = ["", "", "```", "```python", "---", "===", "-", ">", "$$", "</think>", "- " * 30 + "deep"]
MARKS = [
    "*",
    "**",
    "***",
    "_",
    "__",
    "`",
    "``",
    "[",
    "](/",
    ")",
    "![",
    "\\",
    "$",
    "<",
    ">",
    "&",
    ";",
    " ",
    " ",
    "|",
]


def draw_markdown(rng, *, tables):
    lines = []
    for _ in range(rng.choice([3, 12, 150])):
        if tables and rng.random() < 0.2:
            lines += [f"| h{len(lines)} | {draw_text(rng, 2)} |".replace("\n", ""), "|:-:|--:|"]
        if rng.random() < 0.3:
            lines.append(rng.choice(WHOLE_LINES))
            continue
        pieces = rng.choices(LINE_STARTS, k=rng.randint(0, 3))
        for _ in range(rng.randint(0, 6)):
            pieces += [rng.choice(MARKS), rng.choice([f"w{rng.randrange(100)}", "", draw_text(rng, 1)])]
        lines.append("".join(pieces))
    return "\n".join(lines)


@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_word_of_any_text_appears_in_order_and_fits(seed, tables):
    rng = random.Random(seed)
    for _ in range(150):
        source = draw_markdown(rng, tables=tables)
        width = rng.choice([2, 7, 9, 36, rng.randint(2, 100)])
        lines = [text_of(spans) for spans in Markdown(source).lines(width)]
        for line in lines:
            assert_safe(line.replace("\n", "\r"))
            assert cell_len(line) <= width, ascii(source)
        expected = letters(drawable(source))
        if tables:
            # Wrapped cells take turns, and records repeat their headings.
            assert not Counter(expected) - Counter(letters("".join(lines))), ascii(source)
            lines = shown(source, WIDE)
        assert lines
        assert letters("".join(lines)).replace("tableshownrowbyrow", "") == expected, ascii(source)


def test_a_long_text_renders_in_pieces_as_it_would_whole(monkeypatch):
    section = (
        "## Part\n\n1. one\n   - a\n\n2. two\n\n```python\nx = 1\n\n# no heading\n```\n" + TABLE + "\n\n"
    )
    source = section * 12 + "```\n" + "- code\n" * 100 + "```\n" + "- item\n" * 200
    in_pieces = shown(source)
    monkeypatch.setattr(parsing, "_PIECE_SIZES", [(WIDE, WIDE)])
    assert in_pieces == shown(source)


HUGE = {
    "one line": "**word** " * 120_000,
    "paragraphs": "a *word*\n\n" * 100_000,
    "items": "- word\n" * 10_000,
    "nesting": "- > " * 2000 + "word",
    "staircase": "".join("  " * depth + "- word\n" for depth in range(300)),
    "brackets": "[" * 20_000 + "word",
    "asterisks": "*word " * 3000,
    "code": "```python\n" + "word = 1\n" * 20_000,
    "table": "|word" * 2000 + "\n" + "|-" * 2000 + "\n" + "|\n" * 20,
}


@pytest.mark.parametrize("name", HUGE)
def test_the_first_screen_of_a_huge_text_parses_little_and_the_rest_is_still_there(name, monkeypatch):
    ends = []

    def recording(text):
        for piece in parsing.parse(text):
            ends.append(piece.end)
            yield piece

    monkeypatch.setattr(blocks, "parse", recording)
    assert list(islice(Markdown(HUGE[name]).lines(40), 50))
    assert max(ends) < 25_000
    assert "".join(shown(HUGE[name], WIDE)).count("word") == HUGE[name].count("word")


@pytest.mark.parametrize(
    "name", ["formats/dpo/dpo_en_demo.json", "formats/dpo/oaast_rm_zh.json", "code/codegen-instruct.json"]
)
def test_real_replies_lose_no_word(shared, name):
    for row in engine.open(shared / "data" / name, raw=True).rows():
        for turn in row.example.all_turns if row.example else ():
            assert letters("".join(shown(turn.text, WIDE))) == letters(drawable(turn.text)), row.number
