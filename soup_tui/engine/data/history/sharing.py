"""Takes out of a dataset's provenance what may be private. Paths, keys and detected PII never get into it.

No detector finds a person's name, and that is just what people search for in order to drop it. So text that
was typed or quoted is withheld, unless it is the reason for a decision, or an option that names something.
"""

import re
from collections import Counter

from msgspec.structs import replace

from soup_tui.engine.core.decision import MATCHED_PREFIX, Verb
from soup_tui.engine.core.provenance import FOLDER_NOTE, DataStep, Provenance, Setting
from soup_tui.engine.data.history.changes import summed

WITHHELD = "…"
# The last words of the options whose values name a format, a column, a model, a file or a method.
_NAMING_WORDS = frozenset(
    [
        *("to", "format", "verb", "fix", "allow", "signal", "source", "kinds", "rules", "encoding"),
        *("field", "column", "by", "stratify", "score", "lang", "language", "languages"),
        *("provider", "model", "tokenizer", "teacher", "revision"),
        *("against", "benchmarks", "file", "manifest", "transform"),
        *("strategy", "method", "mode", "template", "task", "styles", "keep", "on", "pii", "include"),
    ]
)
_SQL_OPTIONS = ("where", "sort", "by", "group_by")
_CONNECTION_OPTIONS = ("base_url", "judge_api_base", "api_version", "subscription_id", "device")
_CLOSING_QUOTES = {
    '"': '"',
    "“": "”",
    "„": '“”"',
    "”": "”",
    "«": "»",
    "»": "«»",
    "‹": "›",
    "「": "」",
    "『": "』",
}
_QUOTED = re.compile(
    "|".join(
        [
            # An opening quote without its end has been cut off by a length limit.
            *(f"{start}[^{ends}]*[{ends}]|(?<![0-9]){start}.*" for start, ends in _CLOSING_QUOTES.items()),
            "`+[^`]*(?:`+|$)",
            # A single quote is an apostrophe inside a word, in '90s, and if nothing closes it.
            r"(?<!\w)['\u2018\u201a](?!\d0s\b).*?(?:['\u2018\u2019](?!\w)|…$)",
        ]
    )
)
_SQL_TEXT = re.compile(r"'(?:[^']|'')*(?:'|$)|\$\$.*|--.*|/\*.*")
_PRIVATE_VERBS = (Verb.NOTE, Verb.TAG)


def shareable(provenance: Provenance) -> Provenance:
    """Return the provenance as it may be published."""
    numbered = _numbers_for_folders(provenance)
    sources = (
        replace(source, name=numbered.get(source.name, source.name), folder=None)
        for source in provenance.sources
    )
    steps = (
        replace(_shareable_step(step), inputs=tuple(numbered.get(name, name) for name in step.inputs))
        for step in provenance.steps
    )
    return replace(
        provenance, sources=tuple(sources), steps=tuple(step for step in steps if step.output or step.changes)
    )


def _numbers_for_folders(provenance: Provenance) -> dict[str, str]:
    """Map each name such as "chat.jsonl (in 2025)" to one such as "chat.jsonl (1)"."""
    names = [source.name for source in provenance.sources]
    names += [name for step in provenance.steps for name in step.inputs]
    uses: Counter[str] = Counter()
    numbered = {}
    for name in filter(FOLDER_NOTE.search, dict.fromkeys(names)):
        file_name = FOLDER_NOTE.sub("", name)
        uses[file_name] += 1
        numbered[name] = f"{file_name} ({uses[file_name]})"
    return numbered


def _shareable_step(step: DataStep) -> DataStep:
    search = str(step.settings.get("search", ""))
    changes = (
        replace(change, reason=_shareable_reason(change.reason, search))
        for change in step.changes
        if change.verb not in _PRIVATE_VERBS
    )
    settings = {
        name: _shareable_setting(name, value)
        for name, value in step.settings.items()
        if name not in _CONNECTION_OPTIONS
    }
    return replace(step, settings=settings, changes=summed(changes))


def _shareable_setting(name: str, value: Setting) -> Setting:
    if not isinstance(value, str):
        return value
    if name in _SQL_OPTIONS:
        return _SQL_TEXT.sub(f"'{WITHHELD}'", value)
    names_something = name.rpartition("_")[2] in _NAMING_WORDS and "://" not in value
    return value if names_something else WITHHELD


def _shareable_reason(reason: str, search: str) -> str:
    if reason.startswith(MATCHED_PREFIX):
        return f"{MATCHED_PREFIX}a filter"
    if search:
        reason = re.sub(rf"(?<!\w){re.escape(search)}(?!\w)", WITHHELD, reason, flags=re.IGNORECASE)
    return _QUOTED.sub(f"“{WITHHELD}”", reason)
