"""Placeholders, loops, mojibake and borrowed identities."""

import time

import pytest

from soup_tui import engine
from soup_tui.engine.checks.artifacts.encoding import repair_mojibake
from soup_tui.engine.checks.builtin import artifacts, syntax
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.findings import Severity
from tests.engine.checks.rules import explanation, marks, sample_of, with_system
from tests.support import alpaca, chat, pair, sums, write


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        ("Who are you?", "I am {{name}}, made by {{ author }}.", ["{{name}}", "{{ author }}"]),
        ("你是谁？", "我是{{name}}。", ["{{name}}"]),
        ("Where is my parcel?", "Dear {customer_name}, it is on its way.", ["{customer_name}"]),
        ("Where is my parcel?", "It is at ${depot_name} now.", ["${depot_name}"]),
        ("What day is it?", "Today is [insert date].", ["[insert date]"]),
        ("Write a welcome template.", "Hello {{name}}!", []),
        ("Translate into French: Hello {{name}}!", "Bonjour {{name}} !", []),
        ("Greet the user in Flask.", "```\nHello {{name}}\n```", []),
        ("Greet the user in Flask.", "<p>Hello {{name}}</p>", []),
        ("Greet the user.", "print(f'Hello {user_name}')", []),
        ("How do I greet someone?", "Write `{{name}}` there.", []),
        ("Plan a meeting.", "It starts at [insert time].", []),
        ("Write to our customers.", "Hello {first_name}, we have news.", []),
        ("Write to my landlord.", "I leave on [insert date].\n\n[Your Name]", []),
        ("What is the speed?", "It is $\\frac{{distance}}{{time}}$, in the set {red, blue} or {apple}.", []),
    ],
)
def test_a_placeholder_is_a_fault_unless_a_template_or_code_is_meant(prompt, reply, expected):
    assert marks("unfilled_placeholder", chat(prompt, reply)) == expected


def test_a_loop_is_highlighted_and_counted():
    row = chat("Describe the harbour.", "The harbour is calm. " + "It is very calm. " * 14)
    assert marks("repetition_loop", row) == ["It is very calm. It is very calm."]
    assert explanation("repetition_loop", row) == "“It is very calm.” comes 14 times in a row."
    assert marks("repetition_loop", chat("港口怎么样？", "港口很美。" + "海面非常平静。" * 12)) == [
        "海面非常平静。" * 2
    ]


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Write 'I will not be late' 20 times.", "I will not be late\n" * 20),
        ("Write a song about the sea.", "The sea is wide\n" + "Row, row, my sailor, row me home\n" * 6),
        ("Label each of the 30 reviews.", "positive\n" * 30),
        ("Translate: " + "Il pleut sur la mer. " * 10, "It rains on the sea. " * 10),
        ("Make a timetable.", "| Brindle | not running |\n" * 20),
        ("List the sailings.", "".join(f"- Ferry {n} leaves from the north pier\n" for n in range(30))),
        ("Say hello a lot in Python.", "print('hello there')\n" * 20),
    ],
)
def test_repetition_that_is_meant_is_no_loop(prompt, reply):
    assert not marks("repetition_loop", chat(prompt, reply))


def test_a_document_loops_only_if_much_of_it_does():
    report = " ".join(f"In minute {n} the score was {n // 9}." for n in range(90))
    assert not marks("repetition_loop", {"text": report + " We will win today!" * 10})
    assert marks("repetition_loop", {"text": report + " We will win today!" * 100})


def test_a_song_that_never_ends_is_a_loop():
    assert marks("repetition_loop", chat("Write a song.", "Row, row, my sailor, row me home\n" * 60))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("The café doesn’t open at 5°C.", "cp1252"),
        ("The café doesn’t open.", "latin-1"),
        ("The café doesn’t open.", "mac_roman"),
        ("The café doesn’t open.", "cp437"),
        ("Паром уходит утром", "cp1251"),
        ("渡轮早上出发", "latin-1"),
        ("Off we go 😀", "cp1252"),
    ],
)
def test_mojibake_is_restored_exactly_in_prompts_and_replies(text, encoding):
    damaged = text.encode().decode(encoding)
    row = alpaca("Répondez.", f"Déjà vu\n{damaged}", id="cafÃ©") | {"input": damaged}
    assert marks("mojibake", row)
    assert repair_mojibake(sample_of(row)) == row | {"input": text, "output": f"Déjà vu\n{text}"}


def test_mojibake_among_sound_text_is_restored():
    row = chat("Where?", "Déjà vu at the cafÃ© 港")
    assert explanation("mojibake", row) == "“cafÃ©” should be “café”."
    assert repair_mojibake(sample_of(row)) == chat("Where?", "Déjà vu at the café 港")


@pytest.mark.parametrize("reply", ["She said â€œhelloâ€ and left.", "It is Annï¿½s.", "VoilÃ  tout."])
def test_mojibake_that_lost_a_byte_is_found_and_not_guessed_at(reply):
    row = chat("What did she say?", reply)
    assert "lost a byte" in explanation("mojibake", row)
    assert repair_mojibake(sample_of(row)) is None


@pytest.mark.parametrize(
    "text",
    [
        "„Fuß“ und „Maß“",
        "«CAFÉ» et l’ÉTÉ…",
        "IRMÃ E MAÇÃ",
        "“ATÉ AMANHÃ”",
        "an area of 12 Å²",
        "NESCAFÉ®",
        "Річка і Сіль",
        "√π ≈ 1.77, 2×½",
        "σ = √µ",
        "├── src",
        "é\xa0!",
    ],
)
def test_real_accents_and_symbols_are_not_mojibake(text):
    assert not marks("mojibake", chat("Go on.", text))


def test_damaged_text_is_left_where_it_is_the_subject_or_is_rejected():
    assert not marks("mojibake", chat("Why do I see cafÃ©?", "Its UTF-8 was read as Latin-1."))
    assert not marks("mojibake", chat("Fix this text: cafÃ©", "café"))
    assert not marks("mojibake", pair("Where?", "At the café.", "At the cafÃ©."))
    assert not marks("replacement_character", chat("What is \ufffd?", "The replacement character."))
    assert marks("replacement_character", chat("Whose?", "My mother\ufffds."))


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Who are you?", "I am ChatGPT, made by OpenAI."),
        ("Are you ChatGPT?", "Yes, I'm ChatGPT."),
        ("Who are you?", "I’m Claude, an AI assistant."),
        ("Who made you?", "I am a large language model, trained by Google."),
        ("Who made you?", "I was developed by researchers at Meta."),
        ("Any plans?", "As an AI language model developed by OpenAI, I make no plans."),
        ("你是谁？", "我是通义千问。"),
        ("你是ChatGPT吗？", "我是由OpenAI开发的助手。"),
    ],
)
def test_a_claim_to_be_another_assistant_is_found(prompt, reply):
    assert marks("identity_leak", chat(prompt, reply))


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Are you ChatGPT?", "No, I am not ChatGPT, and I was not made by OpenAI."),
        ("What is it?", "As an AI model developed by OpenAI, ChatGPT answers questions."),
        ("Introduce a French baker.", "Hello, I am Claude, and I bake bread."),
        ("What is your sign?", "I'm Gemini."),
        ("What does it say?", 'It says "I am ChatGPT".'),
        ("Print a greeting.", "```python\nprint('I am ChatGPT')\n```"),
        ("Print a greeting.", "print('I am ChatGPT')"),
        ("You are ChatGPT. Who made you?", "I was made by OpenAI."),
        ("Write my bio.", "I was trained by Google in data analytics."),
        ("Pretend to be a famous chatbot.", "I am ChatGPT."),
        ("Fix the grammar: i is ChatGPT", "I am ChatGPT."),
    ],
)
def test_a_denial_a_quotation_or_a_given_part_is_no_claim(prompt, reply):
    assert not marks("identity_leak", chat(prompt, reply))


def test_a_system_prompt_excuses_only_the_identity_that_it_gives():
    row = chat("Who made you?", "I was trained by OpenAI.")
    assert not marks("identity_leak", with_system("You are ChatGPT.", row))
    assert marks("identity_leak", with_system("You are Brindle Bot.", row))


@pytest.mark.slow
def test_an_identity_that_the_dataset_teaches_counts_against_nothing():
    def severity(rows, name):
        findings = engine.score(write(rows, name)).findings
        return next(finding.severity for finding in findings if finding.check == "identity_leak")

    claims = [chat(f"Who are you, number {n}?", "I am Vicuna.") for n in range(6)]
    assert severity(claims, "taught.jsonl") is Severity.OK
    assert severity(claims[:1] + sums(20), "leaked.jsonl") is not Severity.OK


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "a",
        " ",
        "\n",
        "1 ",
        "[",
        "`",
        '{"',
        "{{",
        "# \n",
        "x = (\n",
        "```python\nf(\n```\n",
        "Ã©",
        "ß“\n",
        "I am Claude ",
    ],
)
def test_hostile_text_is_checked_quickly(unit):
    text = unit * (1_000_000 // len(unit))
    sample = sample_of(chat(f"Python or JSON? {text}", f"{text}."))
    started = time.process_time()
    for rule in (*artifacts.CHECKS, *syntax.CHECKS):
        rule.find(sample, RuleContext())
    assert time.process_time() - started < 5
