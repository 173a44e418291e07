"""Learns a Go template one feature at a time, and keeps a feature only if it is reproduced exactly."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.serving.ollama.go.interpreter import GoTemplate, RefusedError
from soup_tui.engine.serving.ollama.go.syntax import Actions, quoted
from soup_tui.engine.serving.ollama.key_order import KeyOrder
from soup_tui.engine.serving.ollama.learning import TemplateLearner
from soup_tui.engine.serving.ollama.probes import AwkwardFiller, Conversations, Feature
from soup_tui.engine.serving.ollama.request import THINKING_SWITCH, ChatRequest, template_data
from soup_tui.engine.serving.ollama.tool_markup import ToolMarkup
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts

_CHECKS_PER_FEATURE = 12
# The run's own prompts are checked up to this many characters in all, which takes a few seconds at most.
_CHARACTERS_TO_CHECK = 1_000_000
_EXCERPT_LENGTH = 40
_UNREADABLE_CALLS = "Ollama reads a call out of a reply only as JSON, and the chat template writes none so"


@dataclass(frozen=True, kw_only=True)
class DerivedTemplate:
    """`left_out` says why a feature of the Jinja template is not reproduced.

    `call_tag` begins a tool call, if there are tools.
    """

    actions: Actions
    features: frozenset[Feature]
    left_out: dict[Feature, str]
    call_tag: str | None


def cannot_reproduce(what: str, reason: str) -> InputError:
    return InputError(
        f"Ollama cannot reproduce {what}: {reason}. Export with {option_name('format', 'gguf')} for "
        f"llama-server, or with {option_name('format', 'vllm')}. Both use the run's own chat template."
    )


class Derivation:
    """`default_system_prompt` is one that cannot be given as a Modelfile's SYSTEM."""

    def __init__(self, prompts: TrainedPrompts, default_system_prompt: str | None) -> None:
        self._prompts = prompts
        self._requests = prompts.requests()
        self._order = KeyOrder.of(self._requests, prompts.format.tools)
        self._tools = ToolMarkup(prompts, self._order)
        self._learner = TemplateLearner(prompts, self._tools, default_system_prompt)
        self._default_system_prompt = default_system_prompt

    def derive(self) -> DerivedTemplate:
        """Raises InputError unless it reproduces plain chats and the run's own prompts."""
        features = frozenset({Feature.SYSTEM} if self._prompts.format.system_prompt is not None else ())
        template = self._learner.learn(features)
        if problem := self._problem_with_probes(template, features):
            raise cannot_reproduce("this run's chat template", problem)
        left_out = {}
        for feature in Feature:
            wanted = features | _with_prerequisites(feature)
            if wanted == features or not self._is_offered(wanted):
                continue
            if feature is Feature.TOOLS and self._tools.call_tag is None:
                left_out[feature] = _UNREADABLE_CALLS
                continue
            candidate = self._learner.learn(wanted)
            if problem := self._problem_with_probes(candidate, wanted):
                left_out[feature] = problem
            else:
                template = candidate
                features = wanted
        self._check_trained_prompts(template, left_out)
        call_tag = self._tools.call_tag if Feature.TOOLS in features else None
        return DerivedTemplate(actions=template, features=features, left_out=left_out, call_tag=call_tag)

    def probes(self, features: Collection[Feature]) -> Iterator[ChatRequest]:
        """The requests on which a template with these features is checked."""
        filler = AwkwardFiller(
            self._order, self._prompts.format.system_prompt, has_parallel_calls=self._tools.has_parallel_calls
        )
        return Conversations(features, filler, seed=1).take(_CHECKS_PER_FEATURE * (len(features) + 1))

    def _is_offered(self, features: Collection[Feature]) -> bool:
        """Whether the run's own template takes such requests."""
        template = self._prompts.template
        if Feature.TOOLS in features and not (template.uses("tools") or template.uses("tool_calls")):
            return False
        return all(self._prompts.render(probe) is not None for probe in self.probes(features))

    def _problem_with_probes(self, template: Actions, features: Collection[Feature]) -> str | None:
        go_template = GoTemplate(template)
        for probe in self.probes(features):
            expected = self._prompts.render(self._with_default_system_prompt(probe))
            if expected is None:
                return "it refuses a conversation of user and assistant messages"
            if problem := _difference(go_template, probe, expected):
                return problem
        return None

    def _with_default_system_prompt(self, request: ChatRequest) -> ChatRequest:
        if self._default_system_prompt is None or request.messages[0]["role"] == "system":
            return request
        system = {"role": "system", "content": self._default_system_prompt}
        return request._replace(messages=[system, *request.messages])

    def _check_trained_prompts(self, template: Actions, left_out: dict[Feature, str]) -> None:
        has_tools = self._prompts.format.tools and self._prompts.template.uses("tools")
        if Feature.TOOLS in left_out and (has_tools or any(request.tools for request in self._requests)):
            raise cannot_reproduce("the tools that this run trained on", left_out[Feature.TOOLS])
        go_template = GoTemplate(template)
        checked = 0
        for request in self._requests:
            expected = self._prompts.render(request)
            if expected is None:
                continue
            if problem := _difference(go_template, request, expected):
                raise cannot_reproduce("a prompt that this run trained on", problem + _likely_cause(request))
            checked += len(expected)
            if checked > _CHARACTERS_TO_CHECK:
                break


def _with_prerequisites(feature: Feature) -> set[Feature]:
    return {feature, Feature.TOOL_RESULTS} if feature is Feature.TOOLS else {feature}


def _difference(template: GoTemplate, request: ChatRequest, expected: str) -> str | None:
    try:
        prompt = template.execute(template_data(request))
    except RefusedError as error:
        return f"Ollama would refuse the request: {error}"
    if prompt == expected:
        return None
    start = len(commonprefix([prompt, expected]))
    before = quoted(expected[max(0, start - _EXCERPT_LENGTH) : start])
    trained, served = (quoted(text[start : start + _EXCERPT_LENGTH]) for text in (expected, prompt))
    return f"after {before}, training has {trained} where Ollama would have {served}"


def _likely_cause(request: ChatRequest) -> str:
    roles = [message["role"] for message in request.messages]
    if any(first == second != "tool" for first, second in pairwise([*roles, "assistant"])):
        return ". Ollama joins consecutive messages of one role"
    if any("input_at" in message for message in request.messages):
        return ". Ollama's messages do not keep an instruction apart from its input"
    if request.variables.keys() - {THINKING_SWITCH}:
        return ". Ollama takes no template variables or documents with a request"
    if request.tools:
        return (
            ". Ollama drops the order of JSON keys, the .0 of a number, and schema keywords such as default. "
            "A Modelfile can restore a tool's definition only if every row has the same tools"
        )
    return ""
