"""The metrics' names. Checking one imports no metric, so a config or a command line can do it at once."""

import re
from collections.abc import Iterable
from pathlib import Path

from soup_tui.engine.core.errors import InputError, suggestion

# The classes in builtin/ that have each name, with the most telling metrics first. Where there are two,
# they need different outputs of the model.
BUILTIN = {
    "judge": ["judge:JudgeWinRate"],
    "reward_accuracy": ["preference:RewardAccuracy"],
    "preference_accuracy": ["preference:PreferenceAccuracy", "preference:RewardModelAccuracy"],
    "ndcg": ["retrieval:Ndcg"],
    "mrr": ["retrieval:ReciprocalRank"],
    "recall": ["retrieval:Recall"],
    "tool_arguments": ["tools:ToolArguments"],
    "tool_name": ["tools:ToolName"],
    "multiple_choice": ["classification:MultipleChoice"],
    "accuracy": ["classification:Accuracy"],
    "f1": ["classification:MacroF1"],
    "final_answer": ["final_answer:FinalAnswer"],
    "json_fields": ["json_output:JsonFields"],
    "json_schema": ["json_output:JsonSchema"],
    "json_valid": ["json_output:JsonValid"],
    "exact_match": ["text:ExactMatch"],
    "loss": ["likelihood:Loss"],
    "chrf": ["text:Chrf"],
    "never_stops": ["symptoms:NeverStops"],
    "loops": ["symptoms:Loops"],
    "empty": ["symptoms:Empty"],
    "leaks_tokens": ["symptoms:LeaksTokens"],
}
# The metrics that take a cutoff, each with the names under which it is chosen.
_WITH_CUTOFF = {"ndcg": ["ndcg@10"], "mrr": ["mrr"], "recall": ["recall@1", "recall@10"]}
METRIC_NAMES = [name for family in BUILTIN for name in _WITH_CUTOFF.get(family, [family])]
SYMPTOM_NAMES = [name for name, places in BUILTIN.items() if places[0].startswith("symptoms:")]

_ALIASES = {"macro_f1": "f1", "label_accuracy": "accuracy", "ndcg": "ndcg@10", "recall": "recall@10"}
_CUTOFF = re.compile(r"[1-9][0-9]{0,8}")


def is_user_function(name: str) -> bool:
    return ":" in name


def canonical_name(name: str) -> str:
    """The name under which a metric is reported. Raises InputError if there is no such metric."""
    name = name.strip()
    if is_user_function(name):
        _check_function_name(name)
        return name

    spelled = name.lower().replace("-", "_")
    spelled = _ALIASES.get(spelled, spelled)
    family, at_sign, cutoff = spelled.partition("@")
    if at_sign and family in _WITH_CUTOFF:
        if not _CUTOFF.fullmatch(cutoff):
            raise InputError(f"The cutoff in {name} must be a whole number from 1, as in {family}@10.")
    elif spelled not in BUILTIN:
        raise InputError(
            f"There is no metric {name!r}{suggestion(spelled, METRIC_NAMES)} "
            f"The metrics are {', '.join(METRIC_NAMES)}. "
            "Name your own as module:function or file.py:function."
        )
    return spelled


def check_metric_names(names: Iterable[str]) -> list[str]:
    """The canonical names, each once. Raises InputError for one that names no metric."""
    return list(dict.fromkeys(map(canonical_name, names)))


def _check_function_name(name: str) -> None:
    module, _, function = name.rpartition(":")
    is_file = module.endswith(".py")
    identifiers = function.split(".") if is_file else [*module.split("."), *function.split(".")]
    # A module that is loaded by its name may have a hyphen.
    if not all(identifier.replace("-", "_").isidentifier() for identifier in identifiers):
        raise InputError(f"{name} does not name a function. Write module:function or path/file.py:function.")
    if is_file and not Path(module).expanduser().is_file():
        raise InputError(f"The metric {name} cannot be loaded: there is no file {module}.")
