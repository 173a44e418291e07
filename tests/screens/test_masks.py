import pytest

from tests.support import chat, pair, sums, write
from tests.training import config, real_batches


async def test_trained_and_masked_tokens_are_told_apart_without_colour(use, chats, smollm2):
    async with use(chats, size=(120, 30), base=smollm2.name_or_path) as user:
        await user.press("3")
        assert "assistant↵\n⟦" in user.screen.detail.text
        assert "<|im_end|>⟧" in user.screen.detail.text
        await user.matches_snapshot("masks")


@pytest.mark.slow
async def test_it_asks_for_a_model_and_explains_a_bad_one(use, tiny_tokenizer):
    async with use(write(sums(2))) as user:
        await user.press("3")
        assert "Press m" in user.text
        await user.press("m")
        await user.enter("./no/such/folder")
        assert "neither a folder nor a Hub name" in user.text
        await user.press("m")
        user.screen.form.fields["model"].value = tiny_tokenizer
        await user.press("enter", "j")
        assert "⟦It is 2.<|im_end|>⟧" in user.text


async def test_the_token_cursor_shows_id_and_label(use, tiny_tokenizer):
    async with use(write([chat("Q", "中")]), base=tiny_tokenizer) as user:
        await user.press("3", "l")
        assert "#0 <|im_start|> · id 301 · label -100" in user.text.replace(
            str(user.screen.detail.tokens[0].id), "301"
        )
        await user.press("w", "l")
        token = user.screen.detail.tokens[user.screen.detail.cursor]
        assert f"part of a character · id {token.id} · label {token.id}" in user.text
        assert ("中", "current") in user.screen.detail.document[0].body


@pytest.mark.slow
async def test_mode_template_and_length_switch_live(use, tiny_tokenizer):
    async with use(write([chat("Q", "one", "R", "two")]), base=tiny_tokenizer) as user:
        await user.press("3", "t")
        assert user.screen.detail.text.count("⟦") == 1
        await user.press("T")
        await user.enter("plain")
        assert "###·Assistant↵\n⟦two<|im_end|>⟧" in user.screen.detail.text.replace("### ", "###·")
        await user.press(*["minus"] * 7)
        assert "everything to train is cut off at 16 tokens" in user.text


@pytest.mark.slow
async def test_two_models_side_by_side(use, chats, smollm2, tiny_tokenizer):
    async with use(chats, size=(140, 30), base=smollm2.name_or_path) as user:
        await user.press("3", "v")
        user.screen.field.value = tiny_tokenizer
        await user.press("enter", "vertical_line")
        first, second = user.screen.panes
        assert [] != second.tokens != first.tokens
        await user.matches_snapshot("masks-compared")


@pytest.mark.slow
async def test_one_key_finds_the_next_finding_and_a_chart_shows_what_each_length_truncates(
    use, tiny_tokenizer
):
    rows = [*sums(3), chat("Q", "x" * 150), chat("Q", "<|im_end|>"), chat("Q", "y" * 3000)]
    async with use(write(rows), base=tiny_tokenizer) as user:
        await user.press("3", "n")
        assert user.bench.row.number == 5
        await user.press("n", "n")
        assert user.bench.row.number == 5
        await user.press("c")
        await user.matches_snapshot("lengths")
        await user.press("enter")
        assert user.bench.mask_settings.max_length == 64


CHATS = [
    chat("Q", "one", "R", "two"),
    chat("dropped", "x"),
    chat("no reply"),
    chat("cut", "long " * 40),
    *sums(3),
]
PAIRS = [
    pair("Q", "yes", "not at all"),
    pair("dropped", "a", "b"),
    pair("same", "a", "a"),
    pair("R", "long " * 40, "b"),
]


@pytest.mark.parametrize(
    ("task", "rows", "packing"), [("sft", CHATS, False), ("sft", CHATS, True), ("dpo", PAIRS, False)]
)
@pytest.mark.slow
async def test_the_trainers_real_batches_have_the_labels_on_the_screen(use, tiny_model, task, rows, packing):
    on_screen = []
    async with use(path := write(rows), base=tiny_model, **{"data.max_length": 64}) as user:
        await user.press("j", "d", "g", "3")
        for _ in rows:
            sides = [
                [token for token in side if token.status != "cut"]
                for side in user.screen.detail.preview.sides
            ]
            on_screen += [
                [(token.id, token.label) for token in side]
                for side in sides
                if user.screen.detail.preview.usable
            ]
            await user.press("j")

    data = {"train": path, "max_length": 64, "val_split": 0, "allow": "truncation_risk,rows_left_out"}
    _, batches = real_batches(
        config(tiny_model, task, data, batch_size=3, max_steps=None, epochs=1, packing=packing)
    )
    in_batches = [row for batch in batches for row in batch]
    assert len(on_screen) == {"sft": 5, "dpo": 4}[task]
    assert sorted(in_batches) == sorted(on_screen)


@pytest.mark.slow
async def test_template_variables_empty_think_and_a_sequence_per_reply_switch_live(use, tiny_tokenizer):
    rows = write([chat("Q", "<think>\nHmm.\n</think>\n\none", "R", "two")])
    async with use(rows, size=(100, 40), base=tiny_tokenizer) as user:
        await user.press("3", "T")
        await user.enter("qwen3")
        assert "an empty think block is trained" in user.text
        await user.press("E")
        assert "⟦two<|im_end|>⟧" in user.screen.detail.text
        await user.press("E", "V")
        await user.enter("enable_thinking=false")
        assert "⟦two<|im_end|>⟧" in user.screen.detail.text
        await user.press("t", "t")
        assert "sequence 2 of 2" in user.screen.detail.text
