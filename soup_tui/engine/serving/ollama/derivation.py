"""Learns a Go template one feature at a time, and keeps a feature only if it is reproduced exactly."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from soup_tui.engine.core.text import count
from soup_tui.engine.serving.ollama.differences import cannot_reproduce, difference, likely_cause
from soup_tui.engine.serving.ollama.go.interpreter import GoTemplate
from soup_tui.engine.serving.ollama.go.syntax import Actions
from soup_tui.engine.serving.ollama.key_order import KeyOrder
from soup_tui.engine.serving.ollama.learning import TemplateLearner
from soup_tui.engine.serving.ollama.probes import COMMON_FEATURES, AwkwardFiller, Conversations, Feature
from soup_tui.engine.serving.ollama.request import (
    ChatRequest,
    without_earlier_think_blocks,
)
from soup_tui.engine.serving.ollama.tool_markup import ToolMarkup
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts

_CHECKS_PER_FEATURE = 10
# The run's own prompts are checked up to this many characters in all, which takes a few seconds at most.
_CHARACTERS_TO_CHECK = 500_000
_UNREADABLE_CALLS = "Ollama reads tool calls only as JSON, which is not how the chat template writes them"
_STRIPPED_THINK_BLOCKS = ". Ollama removes think blocks from a Qwen3 model's earlier replies"
_RARE_FEATURES = tuple(feature for feature in Feature if feature not in COMMON_FEATURES)
# The features to try adding, in order. The rare ones are first tried together, which saves time.
_STEPS = (
    (Feature.SYSTEM,),
    (Feature.REASONING,),
    (Feature.TOOL_RESULTS,),
    (Feature.TOOLS, Feature.TOOL_RESULTS),
    _RARE_FEATURES,
    *((feature,) for feature in _RARE_FEATURES),
)


@dataclass(frozen=True, kw_only=True)
class DerivedTemplate:
    """`left_out` says why a feature of the Jinja template is not reproduced.

    `call_tag` begins a tool call, if there are tools. `loss` says how some of the run's own prompts differ.
    """

    actions: Actions
    features: frozenset[Feature]
    left_out: dict[Feature, str]
    call_tag: str | None
    loss: str | None


class Derivation:
    """`default_system_prompt` is one that cannot be given as a Modelfile's SYSTEM."""

    def __init__(
        self, prompts: TrainedPrompts, default_system_prompt: str | None, model_type: str = ""
    ) -> None:
        self._model_type = model_type
        self._prompts = prompts
        self._requests = prompts.requests()
        self._order = KeyOrder.of(self._requests, prompts.format.tools)
        self._tools = ToolMarkup(prompts, self._order)
        self._learner = TemplateLearner(prompts, self._tools, default_system_prompt)
        self._default_system_prompt = default_system_prompt

    def derive(self) -> DerivedTemplate:
        """Raises InputError unless it reproduces plain chats, and any tools that the run trained on."""
        features = frozenset({Feature.SYSTEM} if self._prompts.format.system_prompt is not None else ())
        template = self._learner.learn(features)
        if problem := self._problem_with_probes(template, features):
            raise cannot_reproduce("this run's chat template", problem)
        left_out: dict[Feature, str] = {}
        for added in _STEPS:
            wanted = features | set(added)
            if wanted == features or not self._is_offered(wanted):
                continue
            if Feature.TOOLS in added and self._tools.call_tag is None:
                left_out[Feature.TOOLS] = _UNREADABLE_CALLS
                continue
            candidate = self._learner.learn(wanted)
            if problem := self._problem_with_probes(candidate, wanted):
                left_out[added[0]] = problem
            else:
                template = candidate
                features = wanted
                left_out = {
                    feature: reason for feature, reason in left_out.items() if feature not in features
                }
        if Feature.TOOLS in left_out and any(request.tools for request in self._requests):
            raise cannot_reproduce("the tools that this run trained on", left_out[Feature.TOOLS])
        call_tag = self._tools.call_tag if Feature.TOOLS in features else None
        return DerivedTemplate(
            actions=template,
            features=features,
            left_out=left_out,
            call_tag=call_tag,
            loss=self._loss(template),
        )

    def probes(self, features: Collection[Feature]) -> Iterator[ChatRequest]:
        """The requests on which a template with these features is checked."""
        filler = AwkwardFiller(
            self._order, self._prompts.format.system_prompt, has_parallel_calls=self._tools.has_parallel_calls
        )
        return Conversations(features, filler, seed=1).take(_CHECKS_PER_FEATURE * (len(features) + 1))

    def _is_offered(self, features: Collection[Feature]) -> bool:
        """Whether the run's own template takes such requests."""
        if Feature.TOOLS in features and not (self._prompts.shows_tools or self._prompts.shows_calls):
            return False
        return all(self._prompts.render(probe) is not None for probe in self.probes(features))

    def _problem_with_probes(self, template: Actions, features: Collection[Feature]) -> str | None:
        go_template = GoTemplate(template)
        for probe in self.probes(features):
            expected = self._prompts.render(self._with_default_system_prompt(probe))
            if expected is None:
                return "it refuses a conversation of user and assistant messages"
            if problem := difference(go_template, probe, expected):
                return problem
        return None

    def _with_default_system_prompt(self, request: ChatRequest) -> ChatRequest:
        if self._default_system_prompt is None or request.messages[0]["role"] == "system":
            return request
        system = {"role": "system", "content": self._default_system_prompt}
        return request._replace(messages=[system, *request.messages])

    def _loss(self, template: Actions) -> str | None:
        """How many of the run's own prompts the template changes, and how it changes the first."""
        go_template = GoTemplate(template)
        problems = []
        prompts = 0
        characters = 0
        for request in self._requests:
            expected = self._prompts.render(request)
            if expected is None:
                continue
            received = without_earlier_think_blocks(request) if self._model_type == "qwen3" else request
            if problem := difference(go_template, received, expected):
                cause = likely_cause(request) if received == request else _STRIPPED_THINK_BLOCKS
                problems.append(problem + cause)
            prompts += 1
            characters += len(expected)
            if characters > _CHARACTERS_TO_CHECK:
                break
        if not problems:
            return None
        checked = count(prompts, "prompt")
        return f"{len(problems):,} of the {checked} checked would differ. In the first, {problems[0]}"
