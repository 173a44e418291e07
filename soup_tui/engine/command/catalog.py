"""The catalog of commands. It lists them without importing any, because importing all takes a second.

To add a command, declare an Operation in a module of the same name, and give it an entry here.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from soup_tui.engine.command.traits import Traits

if TYPE_CHECKING:
    from soup_tui.engine.command.operation import Operation


class Command(NamedTuple):
    """An operation's entry in the catalog."""

    # The package under `engine` that holds its module.
    package: str
    # The name of the operation, of its module, and of its function in `engine`.
    name: str
    summary: str
    # A top-level command has no `data` before it.
    is_top_level: bool = False
    # Typed on the command line in place of the name.
    alias: str = ""
    traits: Traits = Traits()
    # The word before its verb, unless it is top-level.
    group: str = "data"

    @property
    def verb(self) -> str:
        return self.alias or self.name.replace("_", "-")

    @property
    def invocation(self) -> str:
        return f"soup-tui {self.verb}" if self.is_top_level else f"soup-tui {self.group} {self.verb}"


_COMMANDS = (
    Command(
        "evaluation.commands",
        "ablate",
        "Test whether curation helped: train short runs with it, without it, and with random rows removed.",
        traits=Traits(uses_training_model=True, is_pipeline_step=False),
    ),
    Command(
        "annotation.commands",
        "accept",
        "Accept a model's confident suggestions on the rows that nobody has reviewed.",
        traits=Traits(is_pipeline_step=False, is_repeatable=False),
    ),
    Command(
        "selection.commands",
        "active_sample",
        "Pick the rows most worth reviewing: by any score, by a model's loss, or by learning from verdicts.",
    ),
    Command(
        "synthesis.commands",
        "answer",
        "Have a teacher model reply to each prompt, and optionally keep only the replies that pass a metric.",
    ),
    Command(
        "synthesis.commands",
        "ask",
        "Have an LLM answer a question about each row, and save the answers as a column.",
    ),
    Command(
        "annotation.commands",
        "assign",
        "Divide the rows that await review among reviewers, with some overlap.",
        traits=Traits(is_pipeline_step=False, is_repeatable=False),
    ),
    Command(
        "synthesis.commands",
        "augment",
        "Augment a dataset with LLM-rephrased, translated or restyled copies of its rows.",
    ),
    Command(
        "synthesis.commands",
        "best_of_n",
        "Rejection sampling: generate N replies per prompt and keep the one a judge scores highest.",
        traits=Traits(input_aliases=("--prompts", "--candidate-artifact")),
    ),
    Command(
        "evaluation.commands",
        "blame",
        "Find the training rows most likely to have caused a run's wrong replies, by a heuristic.",
        is_top_level=True,
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "evaluation.commands",
        "blind_review",
        "Blind A/B review of a run's replies against its baseline's: a win rate, and new preference pairs.",
        is_top_level=True,
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "quality.commands",
        "brain_rot",
        "Score rows for slang, clickbait and emoji with a heuristic, from 1 (clean) to 0, as _brain_rot.",
    ),
    Command(
        "pipelines.commands",
        "build",
        "Build datasets from a YAML manifest of transforms, with incremental rebuilds.",
        is_top_level=True,
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "evaluation.commands",
        "canary_check",
        "Test for memorization: check whether a model has learned the inserted canary secrets.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "evaluation.commands",
        "canary_insert",
        "Insert made-up canary secrets into a copy of a chat dataset, to test for memorization later.",
    ),
    Command(
        "publishing.commands",
        "card",
        "Write a Hub dataset card: sources, licences, each curation step, and statistics.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "quality.commands",
        "clean",
        "Remove invisible characters and empty replies, and optionally echoes, boilerplate and bad syntax.",
    ),
    Command(
        "evaluation.commands",
        "compare_runs",
        "Put runs side by side: their metrics, the settings that differ and the rows that differ.",
        group="runs",
        alias="compare",
        traits=Traits(is_pipeline_step=False, app_action="compare_runs"),
    ),
    Command(
        "command.files",
        "convert",
        "Convert to another format (such as chatml, sharegpt or alpaca) or file type.",
    ),
    Command(
        "command.journal",
        "decide",
        "Drop, keep, swap, tag or edit rows, without changing the source file.",
        traits=Traits(step_name="{verb}"),
    ),
    Command(
        "command.journal",
        "decisions_export",
        "Export your curation decisions as JSONL, for someone with their own copy of the data.",
    ),
    Command(
        "command.journal",
        "decisions_import",
        "Import curation decisions that someone else exported.",
        traits=Traits(step_defaults={"as_latest": True}),
    ),
    Command(
        "command.journal",
        "decisions_unlink",
        "Stop applying decisions inherited from other files, to curate this one on its own.",
    ),
    Command(
        "duplicates.commands",
        "decontaminate",
        "Find benchmark contamination: rows that contain a test set's questions.",
    ),
    Command("duplicates.commands", "dedup", "Find and remove exact, near and semantic duplicates."),
    Command("command.files", "demo", "List the small model-written example datasets, or copy one."),
    Command(
        "quality.commands",
        "dismiss",
        "Dismiss a finding, or some of its rows, as not a problem.",
    ),
    Command(
        "quality.commands",
        "dismissals",
        "List the flags that are dismissed as not a problem.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "masking.commands",
        "doctor",
        "Check the chat template, loss mask and truncation of every row for a model.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "quality.commands",
        "educational",
        "Score the educational value of each row with a heuristic or a classifier, as _educational.",
    ),
    Command(
        "evaluation.commands",
        "evaluate",
        "Compare a run's model with its base on held-out rows: is it better, and where is it worse?",
        is_top_level=True,
        alias="eval",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "synthesis.commands",
        "evolve",
        "Evol-Instruct: rewrite prompts into harder or more varied ones, without answers.",
    ),
    Command(
        "pipelines.commands",
        "expect",
        "Test a dataset against a suite of expectations, as a quality gate for CI.",
        is_top_level=True,
    ),
    Command(
        "publishing.commands",
        "export",
        "Write the curated dataset to a file or the Hub, with edits applied and dropped rows left out.",
        traits=Traits(output_tag="curated"),
    ),
    Command(
        "serving.commands",
        "export_model",
        "Export a run's model for transformers, llama.cpp, Ollama or vLLM, as it was trained.",
        is_top_level=True,
        alias="export",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "quality.commands",
        "filter",
        "Filter out rows by perplexity, or by how well the reply matches its prompt.",
    ),
    Command(
        "synthesis.commands",
        "forge",
        "Generate Q&A, preference pairs or tool calls from documents, each traced to its passage.",
    ),
    Command(
        "traces.commands",
        "from_traces",
        "Build preference data from user feedback in traces: thumbs, regenerations or edits.",
        traits=Traits(input_aliases=("--logs",)),
    ),
    Command(
        "synthesis.commands",
        "gen_magpie",
        "Magpie: generate questions and answers from a chat model, with no seed prompts.",
    ),
    Command(
        "synthesis.commands",
        "generate",
        "Generate synthetic rows with an LLM, from a prompt, a template or a recipe.",
    ),
    Command(
        "command.files",
        "group",
        "Group the rows by a column or expression, with each group's size and summaries such as a mean.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "command.journal",
        "history",
        "List a dataset's sources, the steps that made it, and those in its journal.",
    ),
    Command(
        "traces.commands",
        "ingest",
        "Import production LLM traces as conversations, with their tool calls and feedback.",
        is_top_level=True,
    ),
    Command(
        "command.files",
        "ingest_documents",
        "Import PDF, DOCX, Markdown and text files as text rows, one per page or section.",
        alias="ingest",
    ),
    Command("command.files", "inspect", "Show a dataset's format, size, fields and first rows."),
    Command(
        "quality.commands",
        "langdetect",
        "Detect the language of each row.",
    ),
    Command(
        "quality.commands",
        "lint",
        "Check preference data (DPO pairs or KTO rows) for problems that harm training.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "evaluation.commands",
        "loss",
        "Compute each row's mean loss per trained token, under a model or a training run.",
        traits=Traits(uses_training_model=True),
    ),
    Command("command.files", "merge", "Merge several datasets into one file of one format."),
    Command(
        "training.commands",
        "migrate",
        "Convert a LLaMA-Factory, Axolotl or Unsloth config to soup.yaml, and list what is left out.",
        is_top_level=True,
    ),
    Command(
        "evaluation.commands",
        "mix",
        "Search for the best mixture weights of several datasets, with short training runs.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "synthesis.commands",
        "persona_mix",
        "Combine prompts with random personas and styles, without calling a model.",
        traits=Traits(input_aliases=("--prompts",)),
    ),
    Command(
        "quality.commands",
        "pii",
        "Find and redact PII: emails, phones, cards, SSNs, IBANs, IP addresses, API keys and names.",
    ),
    Command(
        "training.commands",
        "preprocess",
        "Pre-tokenize and mask the curated dataset, and cache it as Arrow shards.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "inference.commands",
        "providers",
        "List the saved LLM providers, or save one under a name that any command can use.",
        is_top_level=True,
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "traces.commands",
        "prune_prompt",
        "Remove a prefix that nearly all prompts share, such as a fixed system prompt.",
        is_top_level=True,
    ),
    Command(
        "quality.commands",
        "qc",
        "Drop duplicates, short replies, refusals and replies in the wrong script, and measure diversity.",
    ),
    Command(
        "pipelines.commands",
        "recipe",
        "Check or run a data pipeline from a YAML recipe. A rerun skips the finished steps.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "pipelines.commands",
        "recipe_export",
        "Export a dataset's curation as a recipe, to repeat it on another file.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "command.journal",
        "relink",
        "List, relink or dismiss the drops and edits whose rows have changed in the source file.",
    ),
    Command(
        "annotation.commands",
        "review",
        "Review and label rows in the app or, without a terminal, print a sample and the progress.",
        traits=Traits(screen="review"),
    ),
    Command(
        "annotation.commands",
        "review_answer",
        "Save your answers to the rubric's questions on some rows.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command(
        "annotation.commands",
        "review_export",
        "Export reviewed rows as DPO, KTO or SFT data for TRL, with their provenance.",
    ),
    Command(
        "annotation.commands",
        "review_status",
        "Show each reviewer's progress, pace and accuracy, and the agreement among people and with models.",
        traits=Traits(is_pipeline_step=False),
    ),
    Command("selection.commands", "sample", "Write a subset of the rows, in their original order."),
    Command(
        "quality.commands",
        "score",
        "Run every quality check, and print a scorecard or write an HTML report.",
        traits=Traits(uses_training_model=True, step_name="fix"),
    ),
    Command(
        "selection.commands",
        "select",
        "Select the best rows: by a column, by coverage of meaning, or by likeness to target examples.",
    ),
    Command(
        "duplicates.commands",
        "similar",
        "Find the rows most similar to one row, by embeddings or by TF-IDF.",
    ),
    Command(
        "selection.commands",
        "split",
        "Split into train, validation and test files, keeping shared prompts and near duplicates together.",
    ),
    Command(
        "quality.commands",
        "stats",
        "Show length, token and language statistics.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "annotation.commands",
        "suggest",
        "Have an LLM judge pre-label rows for review. Its answers have no effect until they are accepted.",
        traits=Traits(is_pipeline_step=False, is_repeatable=False),
    ),
    Command(
        "evaluation.commands",
        "suspects",
        "Rank the rows that are probably wrong: mismatched replies, wrong labels and flipped pairs.",
        traits=Traits(uses_training_model=True),
    ),
    Command(
        "selection.commands",
        "topics",
        "Cluster the rows by topic, and show which topics are underrepresented.",
    ),
    Command("quality.commands", "toxicity", "Score each row's toxicity with a classifier."),
    Command(
        "command.files",
        "transform",
        "Change rows in bulk: their text, system prompt, tools, reasoning, turns or columns.",
        traits=Traits(app_action="transform"),
    ),
    Command("command.journal", "undo", "Undo or redo one of your curation steps."),
    Command(
        "command.files",
        "validate",
        "Check that every row is well-formed for training, and list those that are not.",
    ),
    Command(
        "serving.commands",
        "verify",
        "Check that a server prompts, replies and stops as a run's model does, and name the cause if not.",
        is_top_level=True,
        traits=Traits(is_pipeline_step=False),
    ),
)
CATALOG = {command.name: command for command in _COMMANDS}


def operation_names() -> list[str]:
    return list(CATALOG)


def load_operation(name: str) -> "Operation[Any]":
    """Import an operation. The type of its result is known only to a caller that knows the name."""
    module = import_module(f"soup_tui.engine.{CATALOG[name].package}.{name}")
    operation: Operation[Any] = getattr(module, name)
    return operation


def top_level_verbs() -> dict[str, str]:
    """Map each word that may follow `soup-tui` directly to its operation's name."""
    return {command.verb: command.name for command in _COMMANDS if command.is_top_level}


def data_verbs() -> dict[str, str]:
    """Map each word that may follow `soup-tui data` to its operation's name."""
    grouped = (command for command in _COMMANDS if not command.is_top_level)
    return {command.verb: command.name for command in grouped if command.group == "data"}


def find_command(words: list[str]) -> tuple[str, list[str]] | None:
    """Split the words after `soup-tui data` into an operation's name and its arguments.

    A verb may be typed as two words: `canary insert` is canary_insert.
    """
    verbs = top_level_verbs() | data_verbs()
    for length in (2, 1):
        verb = "-".join(words[:length])
        if len(words) >= length and verb in verbs:
            return verbs[verb], words[length:]
    return None
