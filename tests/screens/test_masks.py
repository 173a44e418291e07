import pytest

from soup_tui import engine
from soup_tui.engine.training.config import load_config
from soup_tui.engine.training.tokens import prepare
from tests.support import chat, pair, sums, write


async def test_trained_and_masked_tokens_are_told_apart_without_colour(use, chats, smollm2):
    async with use(chats, size=(120, 30), base=smollm2.name_or_path) as user:
        await user.press("3")
        assert "assistant↵\n⟦" in user.screen.detail.text
        assert "<|im_end|>⟧" in user.screen.detail.text
        await user.matches_snapshot("masks")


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


@pytest.mark.parametrize(("task", "rows"), [("sft", CHATS), ("dpo", PAIRS)])
async def test_the_trainers_real_batches_have_the_labels_on_the_screen(use, tiny_model, task, rows):
    from soup_tui.engine.training.trainer import build_trainer

    on_screen = []
    async with use(path := write(rows), base=tiny_model, **{"data.max_length": 64}) as user:
        await user.press("j", "d", "g", "3")
        for _ in rows:
            sides = [[token for token in side if token.fate != "cut"] for side in user.screen.preview.sides]
            on_screen += [
                [(token.id, token.label) for token in side] for side in sides if user.screen.preview.usable
            ]
            await user.press("j")

    data = {"train": path, "max_length": 64, "val_split": 0}
    config = load_config(
        {"base": tiny_model, "task": task, "data": data, "training": {"batch_size": 3, "epochs": 1}}
    )
    run = engine.Run("output")
    run.folder.mkdir()
    prepare(engine.open(path), config, run.tokens_folder, engine.Progress())
    trainer, in_batches = build_trainer(config, run), []
    compute_loss = trainer.compute_loss

    def watch(model, batch, **keywords):
        ids = batch["input_ids"]
        labels = batch["labels"] if task == "sft" else ids.masked_fill(batch["completion_mask"] == 0, -100)
        assert (labels[batch["attention_mask"] == 0] == -100).all()
        for row, row_labels, length in zip(
            ids.tolist(), labels.tolist(), batch["attention_mask"].sum(1), strict=True
        ):
            in_batches.append(list(zip(row, row_labels, strict=True))[:length])
        return compute_loss(model, batch, **keywords)

    trainer.compute_loss = watch
    trainer.train()
    assert len(on_screen) == {"sft": 5, "dpo": 4}[task]
    assert sorted(in_batches) == sorted(on_screen)
