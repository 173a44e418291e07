"""A rubric: the questions that reviewers answer about each row, from a YAML file beside the dataset."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, get_args

from soup_tui.engine.core.answer_sheet import QuestionType
from soup_tui.engine.core.errors import InputError, require_known_version, suggestion
from soup_tui.engine.core.text import safe
from soup_tui.engine.core.yaml_file import read_yaml
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import ALL, BUILT_IN, VERDICT

VERSION = 1
# Each has a number key.
MAX_OPTIONS = 10
_MAX_QUESTIONS = 50
_MAX_STRENGTH = 3

About = Literal["reply", "row", "turn"]

_TYPE_SPELLINGS = {
    "single-choice": "choice",
    "single": "choice",
    "multiple-choice": "multiple",
    "yes/no": "yes-no",
    "boolean": "yes-no",
}
_ABOUT_SPELLINGS = {"pair": "row", "conversation": "row"}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_KEYS_BY_TYPE: dict[str, tuple[str, ...]] = {
    "rating": ("min", "max", "labels", "about", "turn"),
    "choice": ("choices", "about", "turn"),
    "multiple": ("choices", "about", "turn"),
    "yes-no": ("about", "turn"),
    "text": ("about", "turn"),
    "preference": ("strength",),
    "verdict": (),
}
_COMMON_KEYS = ("name", "type", "question", "required")
_DEFAULT_WORDING = {"preference": "Which reply is better?", "verdict": "What is your verdict?"}


@dataclass(frozen=True, kw_only=True)
class Question:
    """One question. With a `turn`, it is about only that assistant turn, counted from 1 or back from -1."""

    name: str
    type: QuestionType
    text: str
    about: About = "row"
    turn: int | None = None
    required: bool = True
    choices: tuple[str, ...] = ()
    minimum: int = 1
    maximum: int = 5
    labels: Mapping[int, str] = field(default_factory=dict)
    # How many degrees of "better" a preference has.
    strength: int = 2


Rubric = tuple[Question, ...]
# What is asked where there is no rubric.
VERDICT_ONLY: Rubric = (Question(name=VERDICT, type="verdict", text=_DEFAULT_WORDING["verdict"]),)


def _file_beside(data: Dataset, *names: str) -> Path | None:
    """Find STEM.NAME, or else NAME, in the dataset's folder and in any letter case."""
    home = data.origins[0].home or Path(data.name)
    # A file such as traces.week2.jsonl may have its own, or share that of traces.jsonl.
    parts = home.name.split(".")
    stems = [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)] or parts
    wanted = [*(f"{stem}.{name}" for stem in stems for name in names), *names]
    suffixes = {Path(name).suffix for name in names}
    present = {path.name.lower(): path for path in home.parent.glob("*.*") if path.suffix.lower() in suffixes}
    paths = (present.get(name.lower()) for name in wanted)
    return next((path for path in paths if path and path.is_file()), None)


def guidelines(data: Dataset) -> str:
    """Return the text of NAME.guidelines.md or GUIDELINES.md beside the dataset, or an empty string."""
    path = _file_beside(data, "guidelines.md")
    return path.read_text("utf-8-sig", "replace") if path else ""


def rubric_of(data: Dataset) -> Rubric:
    """Return the questions of NAME.rubric.yaml or RUBRIC.yaml beside the dataset, if there is one."""
    path = _file_beside(data, "rubric.yaml", "rubric.yml")
    return read_rubric(path) if path else ()


def rubric_digest(rubric: Rubric, guidelines: str) -> str:
    """Return what identifies the questions that a model was asked. Journals store it."""
    # Only what the model is told, so that a setting which is added later changes no digest.
    questions = [
        [
            each.name,
            each.type,
            each.text,
            each.about,
            each.turn,
            each.choices,
            each.minimum,
            each.maximum,
            sorted(each.labels.items()),
            each.strength,
        ]
        for each in rubric
    ]
    described = json.dumps([questions, guidelines])
    return blake2b(described.encode(), digest_size=8).hexdigest()


def read_rubric(path: Path) -> Rubric:
    document = _lower_keys(read_yaml(path, as_text=True))
    try:
        _refuse_unknown(document, ("version", "questions"), "a rubric")
        require_known_version(path, _integer(document, "version", VERSION), VERSION)
        entries = document.get("questions")
        if not isinstance(entries, list) or not 0 < len(entries) <= _MAX_QUESTIONS:
            raise ValueError(f"`questions:` must be a list of 1 to {_MAX_QUESTIONS} questions")
        questions = tuple(_numbered_question(number, entry) for number, entry in enumerate(entries, 1))
        _check_together(questions)
    except ValueError as error:
        raise InputError(f"In {path}, {str(error).removesuffix('.')}.".replace("?.", "?")) from None
    return questions


def _check_together(questions: Rubric) -> None:
    names = [question.name for question in questions]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two questions are named {name}. Each needs its own name, which is its column")
    if sum(question.type == "preference" for question in questions) > 1:
        raise ValueError("only one question can be a preference, as that is the pair's verdict")


def _numbered_question(number: int, entry: object) -> Question:
    if not isinstance(entry, dict):
        raise ValueError(f"question {number} must have keys, such as `name:` and `type:`")
    try:
        return _question(_lower_keys(entry))
    except ValueError as error:
        raise ValueError(f"question {number}: {error}") from None


def _question(entry: dict[str, Any]) -> Question:
    question_type = _one_of(entry, "type", get_args(QuestionType), _TYPE_SPELLINGS)
    _refuse_unknown(entry, (*_COMMON_KEYS, *_KEYS_BY_TYPE[question_type]), f"a {question_type} question")
    name = _name(entry, question_type)
    turn = _turn(entry)
    default_about = "reply" if "about" in _KEYS_BY_TYPE[question_type] and question_type != "text" else "row"
    about = _one_of(entry, "about", get_args(About), _ABOUT_SPELLINGS, "turn" if turn else default_about)
    if turn and about != "turn":
        raise ValueError("`turn` goes only with `about: turn`")
    minimum, maximum = _scale(entry)
    strength = _integer(entry, "strength", Question.strength)
    if not 1 <= strength <= _MAX_STRENGTH:
        raise ValueError(f"`strength` must be from 1 to {_MAX_STRENGTH}")
    is_required_by_default = question_type not in ("text", "multiple")
    return Question(
        name=name,
        type=question_type,
        text=_text(entry, "question") or _DEFAULT_WORDING.get(question_type, name.replace("_", " ")),
        about=about,
        turn=turn,
        required=_BOOLEANS[_one_of(entry, "required", tuple(_BOOLEANS), {}, str(is_required_by_default))],
        choices=_choices(entry) if "choices" in _KEYS_BY_TYPE[question_type] else (),
        minimum=minimum,
        maximum=maximum,
        labels=_labels(entry, minimum, maximum),
        strength=strength,
    )


def _lower_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in mapping.items()}


def _refuse_unknown(entry: Mapping[str, Any], known: tuple[str, ...], what: str) -> None:
    for key in entry:
        if key not in known:
            raise ValueError(
                f"{what} has no key {safe(key)}{suggestion(key, known)} It has {', '.join(known)}"
            )


def _text(entry: Mapping[str, Any], key: str) -> str:
    value = entry.get(key, "")
    if not isinstance(value, str):
        raise ValueError(f"`{key}` must be one value. If it has a colon or brackets, put it in quotes")
    return safe(" ".join(value.split()))


def _one_of(
    entry: Mapping[str, Any],
    key: str,
    allowed: tuple[str, ...],
    spellings: Mapping[str, str],
    default: str = "",
) -> Any:
    given = re.sub("[ _]", "-", (_text(entry, key) or default).lower())
    value = spellings.get(given, given)
    if value not in allowed:
        raise ValueError(f"`{key}` must be one of {', '.join(allowed)}" + (f", not {given}" if given else ""))
    return value


def _integer(entry: Mapping[str, Any], key: str, default: int) -> int:
    text = _text(entry, key)
    if text and not re.fullmatch(r"-?[0-9]{1,6}", text):
        raise ValueError(f"`{key}` must be a whole number, not {text}")
    return int(text) if text else default


def _name(entry: Mapping[str, Any], question_type: QuestionType) -> str:
    name = re.sub(r"\W+", "_", _text(entry, "name")).strip("_").lower()
    if question_type == "verdict":
        if name not in ("", VERDICT):
            raise ValueError("a verdict takes no name, as its column is always verdict")
        return VERDICT
    if not name and question_type != "preference":
        raise ValueError("it needs a `name`, which becomes its column")
    if name in (*BUILT_IN, ALL):
        raise ValueError(f"{name} is a built-in column. Choose another name")
    return name or question_type


def _turn(entry: Mapping[str, Any]) -> int | None:
    named = {"": None, "first": 1, "last": -1}
    text = _text(entry, "turn").lower()
    turn = named[text] if text in named else _integer(entry, "turn", 0)
    if turn == 0:
        raise ValueError("`turn` counts the assistant's turns from 1")
    return turn


def _scale(entry: Mapping[str, Any]) -> tuple[int, int]:
    minimum = _integer(entry, "min", Question.minimum)
    maximum = _integer(entry, "max", Question.maximum)
    if not 0 <= minimum < maximum <= MAX_OPTIONS or maximum - minimum >= MAX_OPTIONS:
        raise ValueError("a rating must lie within 0 to 9 or 1 to 10, so that each value has a number key")
    return minimum, maximum


def _labels(entry: Mapping[str, Any], minimum: int, maximum: int) -> dict[int, str]:
    labels = entry.get("labels", {})
    values = [str(value) for value in range(minimum, maximum + 1)]
    if isinstance(labels, list) and len(labels) == len(values):
        labels = dict(zip(values, labels, strict=True))
    if not isinstance(labels, dict) or not set(labels) <= set(values):
        raise ValueError(
            f"`labels` must describe values of the scale, as in {{{minimum}: bad, {maximum}: good}}"
        )
    return {int(value): _text(labels, value) for value in labels}


def _choices(entry: Mapping[str, Any]) -> tuple[str, ...]:
    given = entry.get("choices", [])
    listed = given.split(",") if isinstance(given, str) else given
    if not isinstance(listed, list) or not 2 <= len(listed) <= MAX_OPTIONS:
        raise ValueError(f"`choices` must be a list of 2 to {MAX_OPTIONS}, so that each has a number key")
    choices = tuple(_text({"choices": choice}, "choices") for choice in listed)
    if "" in choices or len({choice.casefold() for choice in choices}) < len(choices):
        raise ValueError("a choice is empty, or is there twice")
    return choices
