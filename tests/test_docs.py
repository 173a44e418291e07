"""The docs' examples run, on small files and a tiny model. Those that cannot run here are parsed."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs import reference
from soup_tui import engine
from soup_tui.cli.completion import parser_of
from soup_tui.cli.main import COMMANDS
from tests.servers import example_about
from tests.support import CASES, SMOLLM2, TRACES, chat, write
from tests.training import PAIRS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These need a terminal, a download, a service or a long time. Other tests run each of them.
ONLY_PARSED = re.compile(
    r"demo|--adapter|data mix|--benchmarks|--pull|--ray|--slurm|\bshow\(|on_ray"
    r"|\bRUN\b|runs compare|data ablate"
)


def test_the_reference_is_what_the_declarations_give():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "`make docs` writes it anew"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (target := page.parent / name if name else page).exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ]


def answer(asked):
    if isinstance(schema := asked.body.get("format"), dict):  # The examples of `data ask`, on Ollama.
        if "confidence" in schema["properties"]:  # And of `data suggest`.
            return json.dumps({"reason": "It reads well.", "verdict": "good", "confidence": 95})
        return json.dumps({"answer": schema["properties"]["answer"].get("enum", [4])[-1]})
    if asked.text == "Twice 9?":  # A problem for rejection sampling.
        return f"It is {18 + asked.body['seed'] % 2}."
    if "JSON" in json.dumps(asked.body):
        return example_about(asked._replace(body={"prompt": f"What about {asked.time}?"}))
    return "yes" if "yes or no" in asked.text else f"An answer from {asked.time}."


def lay_out_files():
    rows = [
        chat(
            f"What is {n} plus {n}?",
            f"The sum of {n} and {n} is {2 * n}.",
            meta={"lang": "en"},
            rm_score=n / 30,
            feedback={"user_rating": 1 + n % 5},
        )
        for n in range(30)
    ]
    for name in ("train", "a", "b", "traces", "next_week"):
        write(rows, f"{name}.jsonl")
    write(rows[:1], "test.jsonl")
    write([row | {"score_chosen": 8, "score_rejected": n % 8} for n, row in enumerate(PAIRS)], "pairs.jsonl")
    shutil.copy(CASES / "files/cp1252.csv", "answers.csv")
    shutil.copy(CASES / "pair_arena.jsonl", "arena.jsonl")
    write([{"prompt": "Why?", "left": "No idea.", "right": "The Moon.", "pick": 2}], "votes.jsonl")
    write([{"question": "Why?"}, {"question": "How?"}], "questions.jsonl")
    write([{"prompt": "Why?"}], "prompts.jsonl")
    write([{"question": "Twice 9?", "answer": "#### 18"}], "gsm8k.jsonl")
    write([{"text": " Some text. "}, {"text": ""}], "data.jsonl")
    shutil.copy(TRACES / "langfuse_blob_observations.csv.gz", "observations.csv.gz")
    shutil.copy(TRACES / "langfuse_blob_scores.jsonl", "scores.jsonl")
    shutil.copy(TRACES / "langfuse_ui_observations.jsonl", "export.jsonl")
    Path("next-week").mkdir()
    shutil.copy(TRACES / "langfuse_ui_observations.jsonl", "next-week")
    engine.open("a.jsonl").drop(1)
    engine.recipe_export("a.jsonl")
    Path("config.yml").write_text("base_model: org/model\ndatasets: [{path: train.jsonl, type: alpaca}]\n")


@pytest.mark.parametrize(
    "page", [each for each in PAGES if BLOCK.search(each.read_text("utf-8"))], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_examples_run(page, cli, serve, tiny_model, monkeypatch):
    server = serve(answer)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    lay_out_files()
    if page.stem in ("traces", "team-review"):  # They begin by ingesting it.
        Path("traces.jsonl").unlink()

    def run(line):
        if (words := shlex.split(line, comments=True))[:1] != ["soup-tui"]:
            return
        if ONLY_PARSED.search(line) or not set(words[1:2]) & set(COMMANDS):
            parser = parser_of(words[1:])
            parser.parse_intermixed_args(words[len(parser.prog.split()) + (words[2:3] == ["canary"]) :])
            return
        served = ["--base-url", server.url, *([] if "-m" in words else ["-m", "teacher"])] * (
            "--provider" in words
        )
        outcome = cli(*words[1:], *served)
        assert outcome.code == 0, f"{line}\n{outcome.out}{outcome.err}"
        if words[1:3] == ["data", "review"] and (
            verdict := {"candidates.jsonl": "rank 2>1", "pairs.jsonl": "agree"}.get(words[3])
        ):
            engine.open(words[3]).judge(2, verdict)
        if words[1:3] == ["data", "review"] and Path("RUBRIC.yaml").exists():
            engine.review_answer(words[3], rows=[2], answers={"helpful": 5})

    for language, text in BLOCK.findall(page.read_text("utf-8")):
        text = re.sub(rf"\bMODEL\b|{SMOLLM2}", tiny_model, text)
        if language == "python":
            compile(text, page.name, "exec")
            program = f"rows = [{{'instruction': 'Hi?', 'output': 'Hello.'}}]\n{text}"
            assert ONLY_PARSED.search(text) or subprocess.run([sys.executable, "-c", program]).returncode == 0
        elif language == "yaml":  # Its first line names the file, or is the command that reads it.
            first = text.partition("\n")[0].removeprefix("# ")
            Path(re.search(r"\w+\.yaml", first)[0]).write_text(text)
            run(first)
        else:
            for line in text.splitlines():
                run(line)
