"""What `data generate` asks a model for, given a prompt or one of its five templates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.synthesis.example_writing import ExampleSpec

# The options that apply to only one template.
_TEMPLATE_OF_OPTION = {
    "language": "code",
    "task_type": "code",
    "turns": "conversation",
    "context": "qa",
    "pref_task": "preference",
    "domain": "reasoning",
}
# These vary the requests, which would otherwise return the same rows. Their lengths are coprime, so
# cycling through both gives every combination.
_LEVELS = ("a beginner", "a practised user", "an expert")
_ANGLES = (
    "an everyday situation",
    "a common mistake",
    "a comparison",
    "an unusual corner of the subject",
    "a concrete case with its own details",
    "the reason behind something",
    "a problem of several steps",
)


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    template: Literal["code", "conversation", "qa", "preference", "reasoning"] | None = option(
        "The kind of example to generate.", None
    )
    topic: str = option("What the examples are about.", "")
    language: str = option("For the code template: the programming language.", "Python")
    task_type: str = option(
        "For the code template: the task, such as function, debug, explain, refactor or test.", "function"
    )
    turns: int = option("For the conversation template: the number of messages.", 4, minimum=2, maximum=40)
    context: Path | None = option(
        "For the qa template: the document to ask about.", None, role="input", purpose="source"
    )
    pref_task: Literal["dpo", "kto", "orpo"] = option(
        "For the preference template: the training task that the rows are for.", "dpo"
    )
    domain: str = option("For the reasoning template: the field, such as math, logic or code.", "math")
    seed: Path | None = option(
        "A dataset of examples whose style to follow.", None, role="input", purpose="source"
    )
    batch_size: int = option("The number of rows to ask for in one request.", 5, minimum=1, maximum=50)
    stepwise: bool | None = option(
        "Send a request for each message instead of asking for JSON; the default for a local model.", None
    )

    def __post_init__(self) -> None:
        for name in given_among(self, PromptOptions):
            template = _TEMPLATE_OF_OPTION.get(name)
            if template and template != self.template:
                raise InputError(
                    f"{option_name(name)} applies only with {option_name('template', template)}."
                )


def spec_for_request(
    prompt: str, options: PromptOptions, index: int, passage: str, seed_examples: Sequence[Record]
) -> ExampleSpec:
    """What to ask for in the request with this index."""
    spec = _template_spec(options)
    level = _LEVELS[index % len(_LEVELS)]
    angle = _ANGLES[index % len(_ANGLES)]
    lines = [
        prompt,
        f"The topic is {options.topic}." if options.topic else "",
        spec.subject,
        f"Where it fits, write for {level}, about {angle}.",
    ]
    subject = "\n".join(line for line in lines if line)
    return replace(spec, subject=subject, passage=passage, seed_examples=seed_examples)


def _template_spec(options: PromptOptions) -> ExampleSpec:
    match options.template:
        case "code":
            return ExampleSpec(
                f"Each is a programming task in {options.language}, of this kind: {options.task_type}.",
                reply_style="a reply with working code in a fenced block, and a short explanation",
            )
        case "conversation":
            return ExampleSpec(
                "Each is a conversation in which later messages build on earlier ones.",
                exchanges=math.ceil(options.turns / 2),
            )
        case "qa":
            return ExampleSpec("Each is a factual question with its answer.")
        case "preference":
            return ExampleSpec("Each is a request that can be answered well or badly.", is_pair=True)
        case "reasoning":
            return ExampleSpec(
                f"Each is a {options.domain} problem with one answer that can be checked.",
                reply_style=(
                    "a reply that reasons step by step, and ends with the answer on a line of its own"
                ),
            )
        case None:
            return ExampleSpec("")
