import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soup_tui import engine
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.quality.commands.clean import Cleaner, CleanOptions
from tests.support import CASES, alpaca, chat, pair, read, write

EVERY_RULE = dict.fromkeys(
    ("prune_echo", "strip_boilerplate", "repair_code", "repair_json", "drop_invalid_json"), True
)


def cleaned(record, **rules):
    row, _ = Cleaner(CleanOptions(**rules)).clean(Row(0, 1, json.dumps(record).encode(), Reader()))
    return row and row.record


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cخواهم",
        "र्\u200dय",
        "అవును\u200c.",
        "👩\u200d💻",
        "❤\ufe0f\u200d🔥",
        "🧑🏽\u200d🚀",
        "ไป\u200bมา",
        "    indented\n\tcode\n",
        "Absolutely not.",
        "Absolutely, not today.",
        "Surely it works.",
        "Sure!",
        "Of course I will.",
        "Certainly not! Never.",
        "Use ```a``` inline.",
        "````md\n```py\nx\n```\n````",
        "As an AI researcher, I agree.",
        "As an AI, I don't have feelings.",
        "Type ``` to start a block of code.",
        "```js\nfunction total(items) {\n  return items.",
        "That is all.\n```",
        "Name\tSize\ntext\t4",
        'print("\x1b[1mbold")',
        "parts = text.split('\u200b')",
        "A CRLF ends this line:\r\nand no other.",
        "Hope this helps!",
        "Sure.com is a site.",
        "code\tname\n1\theta\n2\tau\n$5\top\t$6",
        "I hope this helps the poor.",
    ],
)
def test_sound_text_is_never_changed(text):
    assert cleaned(chat("Q", text), **EVERY_RULE) == chat("Q", text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\u200bb\u200d c\ufeff\x00\r\nd\re\x7f \x1b[31mred", "ab c\nd\ne red"),
        (
            "Sure! Of course, it is 4. I hope this helps! Let me know if you have any other questions.",
            "It is 4.",
        ),
        ("As an AI language model, the answer is 4.", "The answer is 4."),
        ("So $\x0crac{1}{2} \times \x08eta = \x08oxed{1}$.", r"So $\frac{1}{2} \times \beta = \boxed{1}$."),
        ("So $\rho = 2\tau$, \\(x\to y\\) and 3 \times 4.", r"So $\rho = 2\tau$, \(x\to y\) and 3 \times 4."),
        ("Certainly!\n\n    indented()", "    indented()"),
        ("Sure, iPhones do.", "iPhones do."),
        ("```python\nprint(1)\n", "```python\nprint(1)\n```"),
    ],
)
def test_junk_is_taken_out_of_a_reply(before, after):
    assert cleaned(chat("Q", before), **EVERY_RULE) == chat("Q", after)


PIECES = (
    "Sure! ",
    "Sure, ",
    "not ",
    "a",
    " ",
    "\n",
    "\r",
    "\x0c",
    "\x1b",
    "[1m",
    "\u200b",
    "\u200d",
    "ی",
    "ก",
    "```",
    "`",
    "Hope this helps.",
    ". ",
    "As an AI, ",
    "I ",
    "rac",
    "\t",
    "imes",
)
TEXTS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)


@settings(max_examples=1500)
@given(TEXTS, TEXTS, st.sampled_from([chat, alpaca]))
def test_cleaning_twice_is_cleaning_once(prompt, reply, make):
    once = cleaned(make(prompt, reply), **EVERY_RULE)
    assert once is None or cleaned(once, **EVERY_RULE) == once


@pytest.mark.parametrize(
    "make",
    [
        lambda text: alpaca(text, text, id="x\u200b") | {"input": text},
        lambda text: {
            "conversations": [{"from": "human", "value": text}, {"from": "gpt", "value": text, "n": 1}]
        },
        lambda text: {"messages": json.dumps(chat(text, text)["messages"])},
        lambda text: {"messages": repr(chat(text, text)["messages"])},
        lambda text: {
            side: f"\n\nHuman: {text}\n\nAssistant: {text} {side}" for side in ("chosen", "rejected")
        },
        lambda text: {"frage": text, "nummer": 4},
    ],
)
def test_a_row_keeps_its_dialect_and_its_other_fields(make):
    assert cleaned(make("one\u200b two")) == make("one two")


def test_a_prompt_and_a_pair_keep_their_stock_phrases():
    assert cleaned(chat("Sure! Go.", "Sure! Go.", "And?", "Ok"), strip_boilerplate=True) == chat(
        "Sure! Go.", "Go.", "And?", "Ok"
    )
    assert cleaned(pair("Q", "Sure! A", "Q"), **EVERY_RULE) == pair("Q", "Sure! A", "Q")


def calling(arguments):
    call = {"type": "function", "function": {"name": "f", "arguments": arguments}}
    return {
        "messages": [
            {"role": "user", "content": "Q"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
        ]
    }


def test_tool_json_is_mended_outside_its_strings_or_dropped():
    assert cleaned(calling('```json\n{"a": ["x,]", 1,],}\n```'), **EVERY_RULE) == calling('{"a": ["x,]", 1]}')
    assert (cleaned(calling('{"a": '), **EVERY_RULE), cleaned(calling('{"a": '))) == (None, calling('{"a": '))


def test_the_command_counts_previews_writes_and_applies(cli):
    path = write([chat("Q", "A"), chat("Q", "B\u200b"), chat("Q", " \u200b"), chat("Q", "q"), "{broken"])
    dry = cli("data", "clean", path, "--dry-run", "--prune-echo")
    assert ("<U+200B>" in dry.out, list(Path().glob("*clean*"))) == (True, [])
    report = cli("data", "clean", path, "--prune-echo", "--allow-loss", "--json").json
    assert [report[key] for key in ("scanned", "clean", "modified", "dropped", "output_rows")] == [
        5,
        1,
        1,
        3,
        2,
    ]
    assert read("data_cleaned.jsonl") == [chat("Q", "A"), chat("Q", "B")]
    engine.clean(data := engine.open(path), apply=True)
    assert (data[1], len(data), data.undo(), len(data)) == (chat("Q", "B"), 4, "clean 2 rows", 5)


def test_public_files_that_are_sound_stay_as_they_are(shared):
    for path in (shared / "data/formats/multilingual/mgsm").iterdir():
        assert engine.clean(path, dry_run=True).clean == 250, path
    engine.clean(shutil.copy(shared / "data/formats/dpo/dpo_en_demo.json", "."))
    assert len(json.loads(Path("dpo_en_demo_cleaned.json").read_bytes())) == 300


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Can I swim at high tide?", "Absolutely. Stay near the quay."),
        ("Can you advise me?", "Stay near the quay."),
    ],
)
def test_an_opener_stays_where_it_answers_the_question(prompt, reply):
    assert cleaned(chat(prompt, "Absolutely. Stay near the quay."), **EVERY_RULE) == chat(prompt, reply)


def test_escape_codes_and_line_ends_that_an_example_is_about_stay():
    result = engine.clean(CASES / "checks/clean_changes.jsonl", dry_run=True)
    assert (result.modified, result.dropped) == (0, 0)


@pytest.mark.parametrize("prompt", ["Write an email about the ferry.", "Translate: Bien sûr ! À six heures."])
def test_a_draft_or_a_translation_keeps_its_courtesies(prompt):
    row = chat(prompt, "Of course! It sails at six. Let me know if you have any questions.")
    assert cleaned(row, **EVERY_RULE) == row
