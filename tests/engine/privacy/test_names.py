"""`data pii --model`, with a tiny token classifier whose weights give each word a fixed label."""

import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.inference.token_classifier import find_entities, token_labels
from soup_tui.engine.privacy.entity_labels import kind_of_label
from soup_tui.engine.privacy.removed_names import removed_names
from tests.support import chat, read, write

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "B-ORG"]
# Only the first piece of "Tarnby" has a label, as with a model that was trained on first pieces.
WORDS = {"Ines": "B-PER", "José": "B-PER", "Tarn": "I-PER", "##by": "O", "Oslo": "B-LOC", "Quill": "B-ORG"}


def save_classifier(folder, labels=LABELS):
    import torch
    from transformers import BertConfig, BertForTokenClassification, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=len(labels),
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=32,
        id2label=dict(enumerate(labels)),
    )
    model = BertForTokenClassification(config)
    identity = torch.eye(len(labels))
    embeddings = model.bert.embeddings
    embeddings.word_embeddings.weight.data = identity[[LABELS.index(WORDS.get(each, "O")) for each in tokens]]
    embeddings.position_embeddings.weight.data.zero_()
    embeddings.token_type_embeddings.weight.data.zero_()
    model.classifier.weight.data = 5 * identity
    model.save_pretrained(folder)
    return str(Path(folder).resolve())


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (
            "B-PER I-PERSON S-PER U-PERSON PER-B I-GIVENNAME B-first_name NAME_STUDENT person-actor "
            "private_person",
            "name",
        ),
        ("B-LOC GPE I-CITY B-STREET_ADDRESS I-ZIPCODE location-GPE", "place"),
        ("I-DRIVERLICENSENUM B-PASSPORT I-DATEOFBIRTH B-ID_NUM", "personal_id"),
        ("I-TELEPHONENUM B-phone_number", "phone"),
        ("O B-ORG I-MISC B-DATE COMPANYNAME LABEL_1 NOUN", None),
    ],
)
def test_the_labels_of_common_schemes_are_understood(labels, kind):
    assert {kind_of_label(label) for label in labels.split()} == {kind}


def test_removed_names_are_recovered_even_after_another_edit():
    source = {"text": "Ines Tarn of Oslo wrote teh note."}
    assert removed_names(source, {"text": "[NAME] of [PLACE] wrote teh note."}) == {
        "Ines Tarn": "name",
        "Oslo": "place",
    }
    assert removed_names(source, {"text": "[NAME] of [PLACE] wrote the note."}).keys() == {
        "Ines",
        "Tarn",
        "Oslo",
    }


@pytest.mark.parametrize("options", [{"kinds": "name"}, {"threshold": 0.9}])
def test_an_option_for_the_model_asks_for_one(options):
    with pytest.raises(engine.InputError, match="model"):
        engine.pii(write([chat("Q", "A")]), **options)


@pytest.mark.slow
def test_whole_words_are_found_at_every_place_in_a_long_text():
    texts = ["so " * before + "Ines Tarnby of Oslo" + " so" * 50 for before in range(70)]
    found = find_entities(save_classifier("model"), texts, [[1, 2], [3]], 0.5)
    words = {
        tuple((each.group, text[each.start : each.end]) for each in entities)
        for text, entities in zip(texts, found, strict=True)
    }
    assert words == {((0, "Ines Tarnby"), (1, "Oslo"))}


@pytest.mark.slow
def test_a_model_that_is_no_token_classifier_is_refused_by_its_config():
    write([{"model_type": "bert", "architectures": ["BertForMaskedLM"]}], "model/config.json")
    with pytest.raises(engine.InputError, match="not a token classifier: it is a BertForMaskedLM"):
        token_labels("model")


@pytest.mark.slow
def test_names_are_redacted_in_every_field_and_no_export_brings_them_back(cli):
    arguments = json.dumps({"to": "José Tarn", "Oslo": 1})
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "send", "arguments": arguments}}]}
    rows = [
        chat("Who is at Quill?", "Ines Tarnby of Oslo, ines@quillby.org.", author="Ines"),
        {"messages": [{"role": "user", "content": "Send it."}, call]},
        chat("Code?", "class Ines:\n    pass"),
    ]
    path = write(rows)
    engine.decide(path, verb="note", rows=[1], reason="about Ines Tarnby")
    outcome = cli(
        "data", "pii", path, "--model", save_classifier("model"), "--apply", "-o", "safe.jsonl", "--json"
    )
    assert {each["check"]: each["rows"] for each in outcome.json["findings"]} == {
        "pii_email": [1],
        "pii_name": [1, 2],
        "pii_place": [1, 2],
    }
    first, second, third = read("safe.jsonl")
    assert first == chat("Who is at Quill?", "[NAME] of [PLACE], [EMAIL].", author="[NAME]")
    assert json.loads(second["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {
        "to": "[NAME]",
        "Oslo": 1,
    }
    assert third == rows[2]
    data = engine.open(path)
    assert list(data) == [first, second, third]
    data.judge(1, "good")
    engine.decisions_export(data, output="out/decisions.jsonl")
    engine.review_export(data, to="kto", output="out/kto.jsonl")
    exported = "".join(each.read_text() for each in Path("out").glob("*.jsonl"))
    assert ("about [NAME]" in exported, "Tarn" in exported) == (True, False)


def test_a_name_that_is_found_is_redacted_in_any_letter_case():
    rows = [chat("I am Ines Tarnby.", "Card holder: INES TARNBY, or ines tarnby.")]
    engine.pii(write(rows), model=str(save_classifier("model")), redact=True, output="safe.jsonl")
    assert read("safe.jsonl") == [chat("I am [NAME].", "Card holder: [NAME], or [NAME].")]


def test_a_dataset_that_is_taken_for_the_model_is_pointed_out(cli):
    outcome = cli("data", "pii", "--model", write([chat("Q", "A")]))
    assert "a dataset before --model" in outcome.err
