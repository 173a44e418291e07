"""Derives a Go template from a Jinja one, without knowing any model family.

Rendered probes are cut after each message's last sentinel. What each part holds is then explained by the
message's situation: its role, the role before it, whether there are tools, and so on.
"""

import re
from collections.abc import Collection, Iterable
from itertools import chain

from soup_tui.engine.inference.reply_reading.patterns import TAG
from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.serving.ollama.decision_tree import Pattern, explain
from soup_tui.engine.serving.ollama.filters import definitions, split_think_block
from soup_tui.engine.serving.ollama.go.syntax import (
    Actions,
    actions,
    fail,
    loop,
    quoted,
    when,
    with_definitions,
)
from soup_tui.engine.serving.ollama.probes import Conversations, Feature
from soup_tui.engine.serving.ollama.request import ChatRequest
from soup_tui.engine.serving.ollama.sentinels import SentinelFiller, Slot, with_date_sentinels
from soup_tui.engine.serving.ollama.situations import situations
from soup_tui.engine.serving.ollama.tool_markup import ToolMarkup
from soup_tui.engine.serving.ollama.trained_prompts import TrainedPrompts

_PROBES_PER_FEATURE = 40
# Patterns are compared in these units, so that a branch never begins inside a tag or a sentence.
_UNIT = re.compile(rf"{TAG.pattern}|[^\n<\[]+|.", re.DOTALL)
_FEATURE_CONDITIONS = {
    Feature.REASONING: "$thinking",
    Feature.TOOL_RESULTS: 'eq $role "tool"',
    Feature.GREETING: 'and (eq $role "assistant") (not $previous)',
    Feature.LATER_SYSTEM: 'eq $role "system"',
    Feature.UNANSWERED_RESULTS: 'and (eq $previous "tool") (eq $role "user" "system")',
    Feature.UNCALLED_RESULTS: 'and (eq $role "tool") (not (eq $previous "assistant" "tool"))',
}


class TemplateLearner:
    """`default_system_prompt` is written into the template, for a request that has none."""

    def __init__(self, prompts: TrainedPrompts, tools: ToolMarkup, default_system_prompt: str | None) -> None:
        self._prompts = prompts
        self._tools = tools
        self._default_system_prompt = default_system_prompt
        # No template puts a block together again with these line breaks.
        reply = f"{THINK}\n\nHm.{END_THINK}\n\n\nYes."
        self._splits_think_blocks = self._rewrites(("user", "Hi."), ("assistant", reply))
        # A template may read switches out of a system prompt, as SmolLM3's does with /no_think.
        system_prompt = prompts.format.system_prompt
        is_rewritten = system_prompt is not None and self._rewrites(("system", system_prompt))
        self._literal_system_prompt = system_prompt if is_rewritten else None

    def _rewrites(self, *turns: tuple[str, str]) -> bool:
        """Whether the template changes the text of the last of these messages, when a question follows."""
        messages = [{"role": role, "content": text} for role, text in (*turns, ("user", "Why?"))]
        return turns[-1][1].strip() not in (self._prompts.render(ChatRequest(messages, (), {})) or "")

    def learn(self, features: Collection[Feature]) -> Actions:
        """A template for requests with these features, which fails on others. It has yet to be checked."""
        splits_think_blocks = self._splits_think_blocks and Feature.REASONING in features
        filler = SentinelFiller(
            self._literal_system_prompt,
            has_think_blocks=splits_think_blocks,
            has_parallel_calls=self._tools.has_parallel_calls,
        )
        probes = Conversations(features, filler, seed=0).take(_PROBES_PER_FEATURE * max(1, len(features)))
        write_message, write_end = self._explain(probes)
        each_message = [
            "$content := $message.Content",
            "$thinking := $message.Thinking",
            *(split_think_block() if splits_think_blocks else []),
            *self._guards(features),
            *write_message,
            "$previous = $role",
            "$isAfterCalls = gt (len $message.ToolCalls) 0",
        ]
        is_in_place = 'or $index (not (eq $role "system"))'
        refuse_system_alone = when("not $previous", _refusal(Feature.SYSTEM_ALONE))
        body = [
            *self._preamble(features),
            *loop(
                "$index, $message := $.Messages", ["$role := $message.Role", *when(is_in_place, each_message)]
            ),
            *([] if Feature.SYSTEM_ALONE in features else refuse_system_alone),
            # Ollama has the model continue a last assistant message.
            *when('not (eq $previous "assistant")', write_end),
        ]
        return with_definitions(body, self._tools.definitions | definitions())

    def _explain(self, probes: Iterable[ChatRequest]) -> tuple[Actions, Actions]:
        """The actions that write a message, and those that write the rest of the prompt."""
        in_messages: dict[frozenset[str], Pattern] = {}
        at_end: dict[frozenset[str], Pattern] = {}
        conditions: dict[str, bool] = {}
        for probe in probes:
            rendered = self._prompts.render(probe)
            if rendered is None:
                continue
            pieces = self._tools.pieces(with_date_sentinels(rendered, self._prompts.template))
            ends = {piece.message: place + 1 for place, piece in enumerate(pieces) if isinstance(piece, Slot)}
            ends[len(probe.messages)] = len(pieces)
            start = 0
            for index, conditions in situations(probe, self._literal_system_prompt):
                end = max(start, ends.get(index, start))
                observations = in_messages if index < len(probe.messages) else at_end
                facts = frozenset(filter(conditions.get, conditions))
                observations.setdefault(facts, _pattern(pieces[start:end], index))
                start = end
        return explain(in_messages, list(conditions)), explain(at_end, list(conditions))

    def _preamble(self, features: Collection[Feature]) -> Actions:
        default = self._default_system_prompt
        preamble = actions(f"""
            $system := {quoted(default or "")}
            $hasSystem := {"false" if default is None else "true"}
            $lastUser := -1
            $last := -1
            range $index, $message := $.Messages
              $last = $index
              if eq $message.Role "user"
                $lastUser = $index
              else if and (eq $message.Role "system") (eq $index 0)
                $system = $message.Content
                $hasSystem = true
              end
            end
            $isThinkingOff := and $.IsThinkSet (not $.Think)
            $previous := ""
            $isAfterCalls := false
        """)
        if self._literal_system_prompt is not None:
            preamble.append(f"$isLiteralSystem := eq $system {quoted(self._literal_system_prompt)}")
        if Feature.SYSTEM not in features:
            preamble += when("$hasSystem", _refusal(Feature.SYSTEM))
        return preamble

    def _guards(self, features: Collection[Feature]) -> Actions:
        conditions = dict(_FEATURE_CONDITIONS)
        if self._prompts.shows_calls:
            conditions[Feature.TOOLS] = "$message.ToolCalls"
        if Feature.TOOLS in features:
            conditions[Feature.UNANSWERED_CALLS] = 'and $isAfterCalls (not (eq $role "tool"))'
            conditions[Feature.UNCALLED_RESULTS] = (
                'and (eq $role "tool") (not (or $isAfterCalls (eq $previous "tool")))'
            )
        guards = when(
            'not (eq $role "user" "assistant" "tool" "system")', _refusal("a message of an unknown role")
        )
        for feature, condition in conditions.items():
            if feature not in features:
                guards += when(condition, _refusal(feature))
        return guards


def _refusal(what: str) -> Actions:
    return fail(f"This model cannot be prompted with {what}")


def _pattern(pieces: list[str | Slot], message: int) -> Pattern:
    """A slot of another message is left out, as it is out of reach. The check then finds the difference."""
    return tuple(
        chain.from_iterable(
            _UNIT.findall(piece) if isinstance(piece, str) else [piece.actions]
            for piece in pieces
            if isinstance(piece, str) or piece.message in (None, message)
        )
    )
