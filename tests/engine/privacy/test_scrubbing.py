"""What is taken out of a text before it is published."""

import pytest

from soup_tui.engine.privacy.scrubbing import private_part, scrubbed


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("see /home/ana/My Files/x.csv and ~/y.csv", "see x.csv and y.csv"),
        (r"from C:\Users\ana\z.csv or /home/ana", "from z.csv or [PATH]"),
        ("https://ana:pw@example.org/a?key=1", "[URL]"),
        ("password=swordfish, row of 07700 900123", "password=[API_KEY] row of [NUMBER]"),
        ("s3://plant-bucket/raw/x.jsonl, gs://plant-bucket", "x.jsonl, [URL]"),
        ("(http://gpu7.plant.corp:8000/v1) or postgres://db.acme.corp:5432/prod.", "([URL]) or [URL]."),
        (
            "db7.acme-internal.corp:8000, gpu7:8000, wiki.acme.lan, jira.acme.com",
            "[URL], [URL], [URL], [URL]",
        ),
        ("docs.google.com/document/d/1aB/edit and nas:/srv/acme/a.csv", "[URL] and a.csv"),
        (r"acme_proj/crm/old.csv, crm/a.csv. crm\b.xlsx acme_proj/crm/", "old.csv, a.csv. b.xlsx [PATH]"),
        ("jo.smith@plant.example.com_export.jsonl", "[EMAIL]_export.jsonl"),
        ("jo@plant.com_export.csv jo@plant.com.jsonl.gz", "[EMAIL]_export.csv [EMAIL].jsonl.gz"),
    ],
)
def test_what_is_private_is_replaced_once(typed, expected):
    assert scrubbed(typed) == scrubbed(expected) == expected


@pytest.mark.parametrize(
    "typed",
    [
        "yes/no/maybe, and/or, w/ 3/4, </s>, 2026-01-02, 2026/01/02, at 10:30",
        "org/model-20241022, Qwen/Qwen2.5-0.5B, openai/whisper-tiny.en, qwen2.5:7b, hf.co/org/name:Q4_0",
        "train.jsonl:120, chat.curated.jsonl, example.com.csv, train.de, icon@2x.png",
    ],
)
def test_names_and_ordinary_words_stay(typed):
    assert scrubbed(typed) == typed


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Escalate to jo@plant.com, and read /srv/acme/faq.md.", "an email address"),
        ("Read /srv/acme/faq.md, and escalate to jo@plant.com.", "a local path"),
        ("Notes are in ~/notes.", "a local path"),
        (r"Notes are in C:\Users\ana.", "a local path"),
        ("The admin password: swordfish", "a password"),
        ("Use https://ana:pw@example.org/a", "a URL with credentials"),
        ("Use https://example.org/a?token=abc", "a URL with credentials"),
        ("Files are in s3://plant-bucket/raw.", "a storage bucket"),
        ("Ask http://gpu7:8000/v1.", "an internal address"),
        ("Tickets are at jira.acme-internal.corp.", "an internal address"),
        ("Tickets are at https://jira.corp.acme.com/browse.", "an internal address"),
        ("Link to https://docs.example.com/help/faq?page=2 and/or www.example.com/a/b.", None),
        (r"Order 123456789012 is yes/no. Put it in \boxed{}. Offer /help or /v1/models. /no_think", None),
        ("Send api_key=<your key>. See src/app/main.py:120.", None),
    ],
)
def test_the_first_private_part_of_a_prompt_is_named(prompt, expected):
    assert private_part(prompt) == expected
