"""Prompt recipes, which spread the prompts of `data generate` over axes such as task and topic."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar, cast

import yaml

from soup_tui.engine.core import user_code
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.yaml_file import parse_yaml, read_yaml

ENTRY_POINTS = "soup_tui.recipes"
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PROMPTS_PER_BATCH = 10_000
_KEYS = ("name", "system", "template", "axes")

Registered = TypeVar("Registered")


class RecipePrompt(NamedTuple):
    system: str
    user: str
    # Fields that are added to the generated row.
    labels: dict[str, str]


class PromptRecipe(Protocol):
    """A source of prompts, each of which is a text or a dictionary with `user` and optionally `system`."""

    name: str

    def prompts(self, n: int, start: int, /) -> Sequence[str | Mapping[str, str]]: ...


class AxisRecipe:
    """A recipe that fills a template with every combination of its axes' values.

    Two axes are the task and the topic, by their names or else in that order, and `style` and `audience` are
    optional. To make one, subclass this and set the attributes.
    """

    name: str = "custom"
    system: str = ""
    template: str = ""
    axes: Mapping[str, Sequence[object]] = {}

    def prompts(self, n: int, start: int = 0) -> list[dict[str, str]]:
        """`n` prompts, from the one at index `start`."""
        (task_axis, tasks), (topic_axis, topics), (_, styles), (_, audiences) = self._named_axes()
        prompts = []
        for index in range(start, start + n):
            variant, combination = divmod(index, len(tasks) * len(topics))
            values = {
                "task": str(tasks[combination // len(topics)]),
                "topic": str(topics[combination % len(topics)]),
                "style": str(styles[index % len(styles)]),
                "audience": str(audiences[index // len(styles) % len(audiences)]),
                "variant": str(variant),
            }
            values = {task_axis: values["task"], topic_axis: values["topic"]} | values
            system = _fill_in(self.system or "", values)
            user = _fill_in(self.template, values)
            prompts.append(
                {"system": system, "user": user, "task_type": values["task"], "topic": values["topic"]}
            )
        return prompts

    def _named_axes(self) -> list[tuple[str, Sequence[object]]]:
        """The tasks, topics, styles and audiences. They may come from a user's YAML, so they are checked."""
        if not isinstance(self.template, str) or not self.template or not isinstance(self.axes, Mapping):
            raise InputError("A recipe needs a template, and axes with a list of values for each.")
        if not isinstance(self.system, str | None):
            raise InputError("A recipe's system prompt must be text.")
        axes = dict(self.axes)
        styles = axes.pop("style", None) or axes.pop("styles", [""])
        audiences = axes.pop("audience", None) or axes.pop("audiences", [""])
        value_lists = [*axes.values(), styles, audiences]
        if len(axes) != 2 or not all(isinstance(values, list | tuple) and values for values in value_lists):
            raise InputError(
                "A recipe's axes must be a list of tasks and a list of topics, "
                "and optionally style and audience."
            )
        names = sorted(axes, key=lambda name: name in ("topic", "topics"))
        return [*((name, axes[name]) for name in names), ("style", styles), ("audience", audiences)]


def _fill_in(template: str, values: Mapping[str, str]) -> str:
    """Replace the known placeholders. Any other braces, as in JSON, stay as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)


class Tamil(AxisRecipe):
    name = "tamil"
    system = (
        "You write examples that teach a model to follow instructions in Tamil. "
        "Write natural modern Tamil in "
        "Tamil script. Use English only for the English side of a translation."
    )
    template = (
        "Write one example.\nTask: {task}\nTopic: {topic}\nManner: {style}\nReader: {audience}\n"
        "This is take {variant} on that task and topic, so choose details that another take would not."
    )
    axes = {  # noqa: RUF012
        "task": [
            "answering a question",
            "explaining an idea",
            "summarising a passage",
            "step-by-step guidance",
            "creative writing",
            "reasoning through a problem",
            "correcting a text",
            "giving advice",
            "translation from English to Tamil",
            "translation from Tamil to English",
        ],
        "topic": [
            "farming",
            "cooking",
            "health",
            "school",
            "history",
            "literature",
            "science",
            "computers",
            "money",
            "travel",
            "sport",
            "festivals",
            "law and government",
            "nature",
            "film and music",
        ],
        "style": [
            "formal",
            "conversational",
            "brief",
            "detailed",
            "friendly",
            "a story",
            "a list",
            "plain words",
        ],
        "audience": ["a child", "a student", "a teacher", "a farmer", "an office worker", "an elder"],
    }


_registered: dict[str, PromptRecipe] = {Tamil.name: Tamil()}


def _as_recipe(recipe_or_class: object) -> PromptRecipe:
    recipe = recipe_or_class() if isinstance(recipe_or_class, type) else recipe_or_class
    if not isinstance(getattr(recipe, "name", None), str) or not callable(getattr(recipe, "prompts", None)):
        raise InputError("A recipe must have a name, and a method prompts(n, start).")
    return cast(PromptRecipe, recipe)


def register_recipe(recipe_or_class: Registered) -> Registered:
    """Make a recipe available by its name. This also works as a class decorator."""
    recipe = _as_recipe(recipe_or_class)
    if recipe.name in _registered:
        raise InputError(f"There is already a recipe named {recipe.name}. Give yours another name.")
    _registered[recipe.name] = recipe
    return recipe_or_class


def _from_yaml(document: Mapping[str, object]) -> AxisRecipe:
    for key in document:
        if key not in _KEYS:
            raise InputError(f"A recipe has no key {key}{suggestion(str(key), _KEYS)}")
    recipe = AxisRecipe()
    vars(recipe).update(document)
    return recipe


def find_recipe(spec: str) -> PromptRecipe:
    """The recipe for a name, a YAML file, inline YAML, or module:object."""
    if spec.startswith("{"):
        try:
            return _from_yaml(parse_yaml(spec, "the recipe"))
        except yaml.YAMLError:
            raise InputError("The recipe is not valid YAML. Check its braces and quotes.") from None
    if spec.lower().endswith((".yaml", ".yml")):
        return _from_yaml(read_yaml(Path(spec)))
    if ":" in spec:
        return _as_recipe(user_code.load(spec).value)
    if spec in _registered:
        return _registered[spec]
    installed = entry_points(group=ENTRY_POINTS)
    if spec not in installed.names:
        raise InputError(f"There is no recipe {spec}{suggestion(spec, [*_registered, *installed.names])}")
    return _as_recipe(installed[spec].load())


def prompts_of(recipe: PromptRecipe, total: int, start: int) -> Iterator[RecipePrompt]:
    """A recipe's prompts, fetched in batches so that a long run does not hold them all."""
    end = start + total
    for batch_start in range(start, end, _PROMPTS_PER_BATCH):
        for prompt in recipe.prompts(min(_PROMPTS_PER_BATCH, end - batch_start), batch_start):
            fields = {"user": prompt} if isinstance(prompt, str) else prompt
            if not isinstance(fields, Mapping) or not isinstance(fields.get("user"), str):
                raise InputError(
                    f"Each prompt of the recipe {recipe.name} must be a text, or a dict with user and system."
                )
            labels = {name: fields[name] for name in ("task_type", "topic") if fields.get(name)}
            yield RecipePrompt(fields.get("system") or "", fields["user"], labels)
