import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from soup_tui.display.report import show_result_summary_first
from soup_tui.engine.core.result import Result
from soup_tui.engine.serving.parity.report import ConversationReport, Match, Parity, PromptReport, ReplyReport
from soup_tui.engine.training.runs.registry import register_run
from soup_tui.screens.dialogs.document import DocumentDialog
from tests.support import sums, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("screen", ["6", "7"])
async def test_a_run_is_exported_and_its_server_is_offered_for_checking(
    use, classifier_run, inline_models, in_threads, screen
):
    register_run(classifier_run)
    async with use("data.jsonl") as user:
        await user.press(screen, "X", "enter")
        assert "transformers serve run-merged" in user.text
        assert Path("run-merged/model.safetensors").exists()
        await user.press("y")
        assert user.app.clipboard == "transformers serve run-merged"
        await user.press("V")
        assert "localhost:8000" in user.text
        await user.press("escape", "V")
        assert "run-merged" in user.text


async def test_a_failed_export_is_corrected_in_its_form(use, classifier_run, inline_models, in_threads):
    register_run(classifier_run)
    write(["mine"], "taken/notes.txt")
    async with use("data.jsonl") as user:
        await user.press("6", "X")
        assert user.screen.form.focused_field == "format"
        await user.press("down")
        await user.enter("taken")
        assert "taken already exists and is not empty" in user.text
        await user.press("end")
        await user.enter("-2")
        assert user.screen.view.text.partition("\n")[0].endswith("run to taken-2.")
        assert "transformers serve taken-2" in user.text


@pytest.mark.parametrize("screen", ["6", "7"])
async def test_a_run_without_weights_opens_no_form(use, classifier_run, screen):
    state_file = classifier_run.state_file
    state_file.write_text(json.dumps(json.loads(state_file.read_text()) | {"saved": []}))
    shutil.rmtree(classifier_run.checkpoints_folder, ignore_errors=True)
    async with use("data.jsonl") as user:
        await user.press(screen, "X", "V")
        assert ["run has saved no weights" in toast for toast in user.toasts] == [True, True]


async def test_a_verdict_comes_first_and_its_tables_fit_a_small_terminal(use):
    reply = ReplyReport(
        **dict.fromkeys(field.name for field in fields(ReplyReport))
        | {"match": Match.NEAR_TIE, "ours_stopped": False, "server_stopped": False, "log_prob_error": 12.3456}
    )
    prompt = PromptReport(
        match=Match.SAME_LENGTH, our_tokens=120_000, server_tokens=119_000, first_difference=None
    )
    longest = ConversationReport(
        name="row 1,234,567, to its end", row=1, traits=(), prompt=prompt, reply=reply
    )
    parity = Parity(rows_name="held-out", conversations=[longest] * 20, unchecked=())
    result = Result(rows=20, summary="The server matches.\nNext, measure it.", exhibits=[parity])
    async with use(write(sums(1))) as user:
        await user.app.push_screen(DocumentDialog("verify", show_result_summary_first(result)))
        await user.settle()
        assert "The server matches." in user.text
        assert re.search(r"to its end +same length +120,000 → 119,000", user.text)
        await user.press("end")
        assert re.search(r"to its end +near tie +neither +12.346", user.text)
        assert "Next, measure it." in user.text


def test_the_forms_open_without_importing_transformers():
    forms = "soup_tui.screens.model_export, soup_tui.engine.serving.commands.verify"
    code = f"import sys, {forms}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"transformers", "gguf", "soup_tui.engine.serving.ollama"} & set(modules)
