"""`data recipe-export`: turn a dataset's journal into a recipe."""

import json
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import yaml

from soup_tui.engine.command.catalog import CATALOG, load_operation
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option, stored_values
from soup_tui.engine.core.output_guard import claim
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.staging import Staging
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.curation.dataset_journal import Action
from soup_tui.engine.curation.export_redaction import Withholder
from soup_tui.engine.curation.import_export import as_json, exported
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.pipelines.definition import VERSION, read_recipe
from soup_tui.engine.pipelines.options import PipelineResult
from soup_tui.engine.pipelines.planning import plan
from soup_tui.engine.privacy.redaction import redacted

Node = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class RecipeExportOptions:
    output: Path = option("The YAML file to write.", Path("curation.yaml"), short="-o", role="output")
    force: bool = option("Replace the output if it exists.", False, short="-f", purpose="overwrite")


def _seed_node(data: Dataset) -> Node:
    """The node that reads the dataset as it was before any decision."""
    if not data.names or "-" in data.names:
        raise InputError("These rows have no file for a recipe to name. Save them to one first.")
    path = data.names[0] if len(data.names) == 1 else list(data.names)
    config = {"path": path, "raw": True} | stored_values(data.options)
    # The recipe keeps its own journals, and it needs the mapping in use, which may be a remembered one.
    for name in ("workspace", "author", "map"):
        config.pop(name, None)
    if data.reader.mapping:
        config["map"] = ["=".join(pair) for pair in data.reader.mapping]
    return {"name": "source", "kind": "seed", "config": config}


def _repeatable_rule(action: Action, withholder: Withholder) -> str | None:
    """The action's rule as JSON, unless it picks rows by position or would reveal personal data."""
    rule = action.step.repeat
    if not rule:
        return None
    name, values = json.loads(rule)
    if name not in CATALOG or not load_operation(name).is_rule(values):
        return None
    return rule if redacted(withholder.text(rule)) == rule else None


def _rule_node(number: int, rule: str) -> Node:
    kind, config = json.loads(rule)
    name = (CATALOG[kind].traits.step_name or kind).format_map(config)
    keys = {key.removesuffix("_"): value for key, value in config.items()}
    return {"name": f"{number}_{name}", "kind": kind, "config": keys}


@Operation
def recipe_export(data: Dataset, options: RecipeExportOptions, progress: Progress) -> PipelineResult:
    """Rules, such as a dedup or a drop by filter, are run again on the new file. A decision about one row
    applies wherever that same row appears.
    """
    actions = [each for each in data.journal.actions() if not each.undone and each.step.action == "decide"]
    if not actions:
        raise InputError(
            f"Nothing has been decided about {data.name} yet. Drop, edit or fix some rows first."
        )
    withholder = Withholder(data.journal, progress)

    nodes = [_seed_node(data)]
    # Decisions about single rows go into files beside the recipe. This has each file's journal steps.
    decision_files: dict[Path, set[str]] = {}
    for rule, group in groupby(actions, lambda action: _repeatable_rule(action, withholder)):
        if rule:
            nodes.append(_rule_node(len(nodes), rule))
        else:
            path = options.output.with_suffix(f".decisions-{len(decision_files) + 1}.jsonl")
            decision_files[path] = {action.step.uid for action in group}
            config = {"decisions": str(path)}
            nodes.append({"name": f"{len(nodes)}_by_hand", "kind": "decisions_import", "config": config})
    nodes.append({"name": "curated", "kind": "sampler"})
    edges = [[first["name"], second["name"]] for first, second in pairwise(nodes)]
    document = {"version": VERSION, "nodes": nodes, "edges": edges}

    claim(options.output, *decision_files, force=options.force)
    with Staging() as staging:
        for path, steps in decision_files.items():
            staging.open(path).writelines(map(as_json, exported(data.journal, progress, steps)))
        text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)
        staging.open(options.output).write(text.encode())

    planned = plan(read_recipe(options.output))
    summary = (
        f"Wrote {options.output}. To repeat it, give it to {command_name('data recipe')} with "
        f"{option_name('source', 'FILE')}, "
        f"{option_name('execute', True)} and {option_name('output', 'FOLDER')}."
    )
    if withheld := sum(1 for each in actions if each.step.repeat and not _repeatable_rule(each, withholder)):
        summary += (
            f" {count(withheld, 'step')} will apply only to the same rows again, "
            "as a rule that holds personal data or row numbers is not exported."
        )
    return PipelineResult(rows=len(data), summary=summary, exhibits=planned.exhibits, steps=planned.steps)
