"""Shows one evaluated case: its line in a list, its prompt, each model's output and the reference."""

from collections.abc import Sequence

from soup_tui.display.conversation import one_line, show_example, show_turns
from soup_tui.display.document import Block, Document, Span, Styled, Tone, line, single_line, text_of
from soup_tui.display.scorecard_page import OUTCOME_SIGNS
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.outcomes import Outcome
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.formats.example import Example, Kind, Role, Turn
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.comparison import MetricComparison
from soup_tui.engine.metrics.formatting import format_value

_PROMPT_SHARE = 0.65


def _scores(result: CaseResult, metric: MetricComparison) -> list[Span]:
    """The base and the tuned model's scores, as ticks and crosses if both are right or wrong."""
    pair = result.scores.get(metric.name, ())
    if not metric.is_share or any(value not in (0, 1) for value in pair):
        return [(format_value(metric, value), Tone.PLAIN) for value in pair]
    return [("✓", Tone.GOOD) if bool(value) == metric.higher_is_better else ("✗", Tone.BAD) for value in pair]


def case_line(
    result: CaseResult, metric: MetricComparison, width: int, *, is_wrong: bool, score_width: int
) -> Styled:
    """How the case turned out, its row, both scores, its prompt and the tuned model's reply."""
    gain = result.gain(metric)
    outcome = Outcome.WRONG if is_wrong else Outcome.SAME
    if gain:
        outcome = Outcome.BETTER if gain > 0 else Outcome.WORSE
    spans: Styled = [OUTCOME_SIGNS[outcome], (f"{result.number:>7,}  ", Tone.BOLD)]
    if gain is None:
        spans = [(" ", Tone.PLAIN), spans[1], ("–".center(2 * score_width + 1), Tone.DIM)]
    else:
        (base, base_tone), (tuned, tone) = _scores(result, metric)
        spans += [(base.rjust(score_width), base_tone), ("→", Tone.DIM), (tuned.ljust(score_width), tone)]
    spans.append(("  ", Tone.PLAIN))

    case = result.case
    asked = case.prompt[-1] if case.prompt else case.reference
    prompt = [(one_line(asked) if asked else "", Tone.PLAIN)]
    if result.tuned.reply is None:
        return [*spans, *prompt]
    room = round((width - len(text_of(spans))) * _PROMPT_SHARE)
    return [*spans, *single_line(prompt, room), (f"  {one_line(result.tuned.reply.as_turn())}", Tone.DIM)]


def score_width(cases: Sequence[CaseResult], metric: MetricComparison) -> int:
    return max((len(text) for case in cases for text, _ in _scores(case, metric)), default=1)


def show_prompt(result: CaseResult) -> tuple[Document, Document]:
    """What comes before the last turn of the prompt, and that turn."""
    case = result.case
    example = case.example
    warnings = [line("! This row leaked into training.", Tone.WARN)] if result.is_leaked else []
    if not case.prompt:
        return [], [*warnings, line("Plain text, with no prompt: only its loss is measured.", Tone.DIM)]
    earlier = Example(
        Kind.CHAT,
        case.prompt[:-1],
        tools=example.tools,
        template_kwargs=example.template_kwargs,
        documents=example.documents,
    )
    names = {Role.USER: "query"} if example.kind is Kind.EMBEDDING else {}
    return show_example(earlier), [*warnings, *show_turns(case.prompt[-1:], names)]


def scores_line(result: CaseResult, metrics: Sequence[MetricComparison], *, is_tuned: bool) -> Styled:
    """One model's scores, and the symptoms that it has."""
    spans: Styled = []
    side = 1 if is_tuned else 0
    for metric in (each for each in metrics if each.name in result.scores):
        if not metric.is_symptom:
            spans += [(" · ", Tone.DIM), (f"{metric.name} ", Tone.DIM), _scores(result, metric)[side]]
        elif result.scores[metric.name][side]:
            spans += [(" · ", Tone.DIM), (f"! {metric.name}", Tone.WARN)]
    return spans[1:]


def _body(turn: Turn) -> Block:
    return Block(show_turns((turn,))[0].body)


def show_output(prediction: Prediction, case: Case) -> Document:
    """A model's reply or, if it was asked for none, the figures that it gave."""
    document = []
    if reply := prediction.reply:
        document.append(_body(reply.as_turn()))
        if reply.has_broken_call:
            document.append(line(f"! A tool call cannot be read in: {reply.raw}", Tone.WARN))
        if not reply.stopped:
            document.append(line("… cut off at the token limit", Tone.WARN))
    is_pair = case.example.kind is Kind.PREFERENCE
    sides = ("chosen", "rejected") if is_pair else ("the reference",)
    if is_pair or not reply:
        for side, (log_prob, tokens) in zip(sides, prediction.likelihoods, strict=False):
            document.append(line(f"{side}: log-probability {log_prob:,.2f} over {count(tokens, 'token')}"))
    for side, reward in zip(sides, prediction.rewards, strict=False):
        document.append(line(f"{side}: reward {reward:,.3f}"))
    document += [line(f"a positive is at rank {rank:,}") for rank in prediction.ranks]
    return document or [line("It gave no output for this row.", Tone.DIM)]


def show_reference(case: Case) -> Document:
    example = case.example
    if example.chosen:
        return show_example(Example(example.kind, (), example.chosen, example.rejected))
    if case.reference is None:
        return [line("This row has no reference.", Tone.DIM)]
    label = [line("labelled as a bad reply", Tone.WARN)] if example.label is False else []
    return [*label, _body(case.reference)]
