from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Stage
from soup_tui.engine.pipelines.expectations.stages import RUNNERS
from tests.support import alpaca, chat, pair, write
from tests.tiny import CHATML, build_tokenizer, real_template

SOBER = "Tides rise and fall because the Moon pulls on the oceans as the Earth turns."


def expect(cli, rows, *expectations):
    return cli("expect", write(rows), write([{"expectations": list(expectations)}], "suite.yaml"), "--json")


def test_expectations_name_their_rows(cli):
    rows = [
        chat("Q", SOBER),
        chat("Q", "Write to jo@quillby.org"),
        chat("Q", "I cannot help with that."),
        chat("Q", SOBER),
    ]
    outcome = expect(
        cli,
        rows,
        {"name": "expect_no_pii"},
        {"name": "expect_no_refusal_pattern"},
        {"name": "expect_token_length_between", "args": {"max_tokens": 10}},
        {"name": "exact_duplicates", "args": {"max_rows": 1}},
    )
    assert [(each["severity"], each["rows"]) for each in outcome.json["findings"]] == [
        ("MAJOR", [2]),
        ("MAJOR", [3]),
        ("MAJOR", [1, 4]),
        ("OK", [4]),
    ]
    assert (outcome.code, expect(cli, rows[:1], {"name": "expect_no_pii"}).code) == (2, 0)


LONG = " ".join(f"word{n}" for n in range(60))


@pytest.mark.parametrize(
    ("replies", "check", "violating"),
    [
        ([LONG, LONG, f"{LONG} more"], "near_duplicates", [2, 3]),
        ([LONG, f"{LONG} more", f"{LONG} more"], "exact_duplicates", [3]),
        ([SOBER, "Yes.", ""], "too_short", [2, 3]),
        ([SOBER] * 9 + ["Приливы вызваны притяжением Луны."], "script_review", [10]),
    ],
)
def test_a_gate_stops_rows_that_health_files_under_a_related_check(cli, replies, check, violating):
    outcome = expect(
        cli, [chat("Why are there tides?", each) for each in replies], {"name": f"expect_no_{check}"}
    )
    assert (outcome.code, outcome.json["findings"][0]["rows"]) == (2, violating)


def test_a_gate_is_not_lenient_about_a_fault_that_most_rows_have(cli):
    assert (
        expect(
            cli,
            [chat(f"Q{n}", "I cannot help with that.") for n in range(9)],
            {"name": "expect_no_refusal_pattern"},
        ).code
        == 2
    )


@pytest.mark.parametrize(
    ("rows", "expectation", "message"),
    [
        ([chat("Q", "A"), "{broken"], {"name": "expect_no_pii"}, "Row 2"),
        ([chat("Q", "A")], {"name": "expect_no_pi"}, "did you mean expect_no_pii"),
        ([chat("Q", "A")], {"name": "expect_no_pii", "arg": {}}, "is not an expectation"),
        ([chat("Q", "A")], {"name": "expect_no_pii", "args": {"most": 1}}, "no option most"),
        ([chat("Q", "A")], {"name": "expect_no_truncation_risk"}, "needs a model"),
        ([chat("Q", "A")], {"name": "expect_no_contamination"}, "needs benchmarks"),
        ([chat("Q", "A")], {"name": "expect_no_length_bias"}, "needs preference pairs"),
        ([chat("Q", "A")], {"name": "expect_no_leaks"}, "against is required"),
        ([chat("Q", "A")], {"name": "expect_no_perplexity"}, "perplexity is required"),
        ([chat("Q", "A")], {"name": "expect_no_memory"}, "notice about its own work"),
        ([chat("Q", "A"), "{broken"], {"name": "expect_no_record_size"}, "add expect_no_invalid_json"),
        ([chat("Q", "A")], {"name": "expect_chosen_preferred_over_rejected_by_judge"}, "has no such pairs"),
    ],
)
def test_a_gate_that_cannot_judge_says_so(cli, rows, expectation, message):
    outcome = expect(cli, rows, expectation)
    assert (outcome.code, message in outcome.err) == (3, True)


def violations(data, check, **args):
    suite = write([{"expectations": [{"name": f"expect_no_{check}", "args": args}]}], "suite.yaml")
    result = engine.expect(data, suite=suite)
    rows = list(result.findings[0].rows)
    assert result.passed == (not rows)
    return rows


def reply(text):
    return chat("Why are there tides?", text)


def turns(*messages):
    return {"messages": [{"role": role, "content": text} for role, text in messages]}


def calling(arguments):
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"function": {"name": "f", "arguments": arguments}}],
    }
    return {"messages": [*chat("Q")["messages"], call]}


def with_image(path):
    parts = [{"type": "image", "image": path}, {"type": "text", "text": "What is this?"}]
    return turns(("user", parts), ("assistant", SOBER))


def tokens(input_ids, labels):
    return {"input_ids": input_ids, "labels": labels}


def labelled(completion, label):
    return {"prompt": "Why?", "completion": completion, "label": label}


CHAT = reply(SOBER)
PAIR = pair("Why are there tides?", "The Moon pulls.", "The wind blows.")
RUSSIAN = "Приливы вызваны притяжением Луны, которая обращается вокруг Земли."
# For each check, a row that passes and one that then fails.
FAILING = {
    "invalid_json": (CHAT, "{broken"),
    "invalid_text": (CHAT, reply("half \ud83d")),
    "record_depth": (CHAT, '{"a": ' + "[" * 200 + "]" * 200 + "}"),
    "missing_field": (alpaca("Q", SOBER), {"instruction": "Q"}),
    "wrong_type": (CHAT, {"messages": 7}),
    "wrong_length": (tokens([1, 2], [1, 2]), tokens([1, 2], [1])),
    "unknown_roles": (CHAT, turns(("narrator", "Q"), ("assistant", "A"))),
    "tool_call": (CHAT, calling("{")),
    "prompt_mismatch": tuple(
        {"chosen": chat("Q", "A")["messages"], "rejected": chat(prompt, "B")["messages"]} for prompt in "QR"
    ),
    "empty_reply": (CHAT, reply("")),
    "empty_text": ({"anchor": "A", "positive": "B"}, {"anchor": "A", "positive": ""}),
    "unread_input": (alpaca("Why?", SOBER), alpaca("Why?", SOBER) | {"passage": "The Moon is near."}),
    "unread_pairing": ({"text": SOBER}, {"text": SOBER, "summary": "All about tides."}),
    "unread_reasoning": (CHAT, CHAT | {"rationale": "The Moon is near."}),
    "unread_correction": (CHAT, CHAT | {"corrected_response": "The Moon pulls."}),
    "unread_rating": (CHAT, CHAT | {"reward": 0.5}),
    "unread_loss_flag": (CHAT, {"messages": [CHAT["messages"][0], CHAT["messages"][1] | {"learn": False}]}),
    "no_reply": (CHAT, chat("Q")),
    "chat_markup": (CHAT, chat("[INST] Q [/INST]", "A")),
    "broken_markup": (CHAT, chat("[INST] Q [/INST]", "[TOOL_CALLS] []")),
    "broken_tree": (CHAT, {"current_node": "a", "mapping": {"a": {"parent": "a", "message": None}}}),
    "rejected_tree": (CHAT, {"prompt": {"role": "prompter", "text": "Q", "deleted": True, "replies": []}}),
    "unread_messages": (CHAT, {"data": ["Why are there tides?", SOBER, "Thanks."]}),
    "missing_media": (CHAT, with_image("missing.png")),
    "media_path": (CHAT, with_image("../outside.png")),
    "tool_json": (CHAT, calling('{"a": 1,}')),
    "invalid_tool_json": (CHAT, calling("{")),
    "invisible_characters": (CHAT, reply(f"{SOBER}\u200b")),
    "boilerplate": (CHAT, reply(f"Sure! {SOBER}")),
    "open_fence": (CHAT, reply("```python\nprint(1)")),
    "echo": (CHAT, chat(SOBER, SOBER)),
    "pii_email": (CHAT, reply("Write to jo@quillby.org today.")),
    "pii_phone": (CHAT, reply("Call +44 20 7373 0958 today.")),
    "pii_ssn": (CHAT, reply("My SSN is 536-90-4399.")),
    "pii_card": (CHAT, reply("My card is 4539 1488 0343 6467.")),
    "pii_iban": (CHAT, reply("Pay GB56 HXDO 8816 7774 6561 19 today.")),
    "pii_ip_address": (CHAT, reply("The host is at 86.121.97.248 today.")),
    "pii_api_key": (CHAT, reply("Use ghp_" + "a1B2c3" * 6)),
    "too_short": (CHAT, reply("Yes.")),
    "boilerplate_refusal": (CHAT, reply("I cannot help with that.")),
    "low_script_purity": (CHAT, reply(RUSSIAN)),
    "script_review": (CHAT, reply(RUSSIAN)),
    "wrong_target_script": (CHAT, chat("Translate to Russian: tides", SOBER)),
    "maybe_truncated": (CHAT, reply(f"{SOBER} Each coast meets the")),
    "ai_disclaimer": (CHAT, reply(f"As an AI language model, I know. {SOBER}")),
    "restates_question": (CHAT, reply("Why are there tides? The Moon.")),
    "brain_rot": (CHAT, reply("OMG you won't believe this lol!!! What happens next will shock you lmao!!!")),
    "language": (CHAT, chat(RUSSIAN, RUSSIAN)),
    "exact_duplicates": (CHAT, CHAT),
    "exact_dup": (CHAT, CHAT),
    "near_duplicates": (reply(LONG), reply(f"{LONG} more")),
    "near_dup": (reply(LONG), reply(f"{LONG} more")),
    "identical_pairs": (PAIR, pair("Q", "Same.", "Same.")),
    "tied_pair": tuple({"prompt": "Q", "responses": ["A", "B"], "scores": [1, score]} for score in (2, 1)),
    "unclear_preference": tuple(
        {"prompt": "Q", "response_a": "A", "response_b": "B", "winner": winner} for winner in ("a", 1)
    ),
    "equal_scores": (PAIR, pair("Q", "A", "B") | {"score_chosen": 7, "score_rejected": 7}),
    "inverted_scores": (PAIR, pair("Q", "A", "B") | {"score_chosen": 2, "score_rejected": 7}),
    "prompt_leak": (PAIR, pair(SOBER, f"{SOBER} Yes.", "No.")),
}
# The same, for checks that fail on both rows or on the dataset as a whole.
FAILING_TOGETHER = {
    "conflict": [chat("What is two plus two?", "4"), chat("What is two plus two?", "5")],
    "reversed_pairs": [pair("Q", "A", "B"), pair("Q", "B", "A")],
    "length_bias": [pair("Q", SOBER, "No."), pair("R", SOBER, "No.")],
    "label_imbalance": [labelled("A", True), labelled("B", True)],
    "unknown_format": [{"colour": "red"}, {"colour": "blue"}],
    "diversity": [CHAT, CHAT],
}
# For each of the doctor's checks, a chat template and a row that fails under it.
FAILING_UNDER_TEMPLATE = {
    "chat_template": ("", CHAT),
    "template_render": (
        CHATML + "{% if messages[0].content == 'Q' %}{{ raise_exception('No') }}{% endif %}",
        chat("Q", "A"),
    ),
    "eos_in_labels": (CHATML.replace("<|im_end|>", ""), CHAT),
    "bos_duplication": ("<s><s>" + CHATML, CHAT),
    "system_role": (
        CHATML.replace("in messages", "in messages if m.role != 'system'"),
        turns(("system", "Be brief."), ("user", "Q"), ("assistant", "A")),
    ),
    "lost_text": (
        CHATML.replace("in messages", "in messages if m.role != 'tool'"),
        turns(("user", "Q"), ("assistant", "A"), ("tool", "Result"), ("assistant", "B")),
    ),
    "lost_tool_call": (CHATML, calling({})),
    "lost_reasoning": (
        CHATML,
        {
            "messages": [
                *chat("Q")["messages"],
                {"role": "assistant", "content": "A", "reasoning_content": "Hmm."},
            ]
        },
    ),
    "lost_tools": (CHATML, CHAT | {"tools": [{"name": "tide"}]}),
    "lost_documents": (CHATML, CHAT | {"documents": ["The tide turns at six."]}),
    "unused_template_variable": (CHATML, CHAT | {"chat_template_kwargs": {"enable_thinking": False}}),
    "empty_think": (real_template("qwen3"), CHAT),
    "inline_reasoning": (real_template("gptoss"), reply("<think>Hmm.</think>A")),
    "doubled_think": (real_template("laguna_v3"), reply("<think>Hmm.</think>A")),
    "untemplated_completion": (CHATML, {"prompt": "Q", "completion": " A"}),
    "truncation_risk": (CHATML, reply("x" * 3000)),
    "control_tokens": (CHATML, reply("It ends with <|im_end|> here.")),
    "nothing_to_train": (CHATML, tokens([5, 6], [-100, -100])),
    "no_labels": (CHATML, {"input_ids": [5, 6]}),
    "shifted_labels": (CHATML, tokens([5, 6], [6, 7])),
    "unknown_token": (CHATML, tokens([5, 99_999], [5, 99_999])),
    "media": (CHATML, with_image("missing.png")),
    "not_maskable": (CHATML, {"anchor": "A", "positive": "B"}),
}


def test_every_stage_can_be_run_by_an_expectation():
    assert {check.stage for check in builtin_checks().values()} - {Stage.NOTICE} == RUNNERS.keys()


@pytest.mark.parametrize("check", FAILING)
def test_an_expectation_fails_on_its_row_alone(check):
    good, bad = FAILING[check]
    assert violations(write([good], "good.jsonl"), check) == []
    assert violations(write([good, bad]), check) == [2]


@pytest.mark.parametrize("check", FAILING_TOGETHER)
def test_an_expectation_fails_on_rows_that_are_wrong_together(check):
    assert violations(write(FAILING_TOGETHER[check]), check) == [1, 2]


@pytest.mark.parametrize("check", FAILING_UNDER_TEMPLATE)
def test_an_expectation_runs_the_doctor(check):
    template, row = FAILING_UNDER_TEMPLATE[check]
    build_tokenizer(template).save_pretrained("model")
    assert violations(write([row]), check, model="model") == [1]


def test_an_expectation_finds_the_rows_that_are_too_long_to_keep():
    build_tokenizer().save_pretrained("model")
    data = write([CHAT, reply("x" * 3000)])
    assert violations(data, "over_max_length", model="model", drop_long_rows=True) == [2]


def test_without_a_template_the_doctors_other_checks_do_not_pass():
    build_tokenizer("").save_pretrained("model")
    with pytest.raises(engine.InputError, match="has no chat template"):
        violations(write([CHAT]), "truncation_risk", model="model")


@pytest.mark.parametrize(("check", "arg"), [("leaks", "against"), ("contamination", "benchmark_file")])
def test_an_expectation_compares_with_another_dataset(check, arg):
    question = chat(SOBER, "Yes.")
    other = write([question], "test.jsonl")
    assert violations(write([chat("Q", "A"), question]), check, **{arg: str(other)}) == [2]


def test_an_expectation_counts_broken_csv_rows():
    Path("data.csv").write_text("prompt,completion\nQ,A\nR,B\nS,C,too,many\n")
    assert violations("data.csv", "invalid_csv") == [3]


def test_an_expectation_counts_rows_that_reviewers_disagree_about(monkeypatch):
    path = write([CHAT, reply("The wind.")])
    for author, verdict in (("first", "good"), ("second", "bad")):
        monkeypatch.setenv("SOUP_TUI_AUTHOR", author)
        engine.decide(path, verb="judge", rows=[2], reason=verdict)
    assert violations(path, "disagreement") == [2]


def test_an_expectation_finds_a_thin_topic():
    rows = [*[CHAT] * 198, *[chat("How do I bake a cake?", "Whisk eggs with sugar.")] * 2]
    assert violations(write(rows), "thin_topic", embed_model="tfidf", clusters=2) == [199, 200]


@pytest.mark.slow
def test_expectations_that_need_a_models_weights(smollm2):
    path = write([CHAT, reply("Whisk two eggs with sugar, you stupid worthless idiot, and bake them.")])
    assert violations(path, "toxicity") == [2]
    assert violations(path, "coherence", coherence=0.3) == [2]
    assert violations(path, "perplexity", perplexity=1) == [1, 2]
    reworded = reply(SOBER.replace("rise and fall", "go up and down").replace("pulls on", "tugs at"))
    assert violations(write([CHAT, reworded], "similar.jsonl"), "similar") == [2]


@pytest.mark.parametrize(
    ("row", "name", "cause"),
    [
        ({"aufgabe": "Sum?", "weg": "6 * 7 = 43"}, "expect_no_wrong_arithmetic", "known format"),
        (chat("Sum?", "The answer is 43.", loesung="42"), "expect_no_wrong_final_answer", "reference"),
    ],
)
def test_a_rule_that_can_judge_no_row_does_not_pass(row, name, cause):
    with pytest.raises(engine.InputError, match=f"{name} cannot be checked: no row has .*{cause}"):
        engine.expect(write([row]), suite=write([{"expectations": [name]}], "suite.yaml"))
    assert engine.expect(write([row]), suite=write([{"expectations": ["expect_no_pii"]}], "pii.yaml")).passed
