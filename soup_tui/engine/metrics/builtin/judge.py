"""The win rate that an LLM judge gives one model against another."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.judge import judge_for
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint
from soup_tui.engine.inference.request_errors import RequestError
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals
from soup_tui.engine.metrics.answers.json_answers import are_same_calls
from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.metric import MetricContext, PairwiseMetric, Scores

VERDICTS_FILE = "judge.checkpoint.jsonl"
_TIE = 0.5

# The base and the tuned reply, by the index of their case.
_Pairs = dict[int, tuple[ModelReply, ModelReply]]


class JudgeWinRate(PairwiseMetric):
    """The two models' win rates add up to 1."""

    name = "judge"
    description = "How often a judge, asked in both orders, prefers this model's reply. A tie counts as half."

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        options = context.options
        if not options.has_judge:
            raise InputError(
                f"The judge metric needs a judge, such as {option_name('judge', 'ollama://llama3.1')}."
            )
        self._judge = judge_for(options.judge, options, options)
        self._judge.client.check_key()

    def score_both(self, base: Sequence[Prediction], tuned: Sequence[Prediction]) -> tuple[Scores, Scores]:
        wins: dict[int, float] = {}
        pairs: _Pairs = {}
        for index, (before, after, case) in enumerate(zip(base, tuned, self.context.cases, strict=True)):
            if not before.reply or not after.reply or not self.covers(case):
                continue
            if are_same_replies(before.reply, after.reply):
                wins[index] = _TIE
            else:
                pairs[index] = before.reply, after.reply

        if pairs:
            with tempfile.TemporaryDirectory() as scratch:
                verdicts = self._ask(pairs, self.context.cache_folder or Path(scratch))
            # Without any verdict, the ties alone would say that the models are equal.
            wins = wins | verdicts if verdicts else {}

        tuned_scores = [wins.get(index) for index in range(len(tuned))]
        base_scores = [None if score is None else 1 - score for score in tuned_scores]
        return self._collect(base, base_scores), self._collect(tuned, tuned_scores)

    def _ask(self, pairs: _Pairs, folder: Path) -> dict[int, float]:
        """The tuned reply's win rate in each pair that the judge gives a verdict on."""
        errors: list[RequestError] = []

        def judge_one(index: int, ask: Requester) -> list[Record]:
            case = self.context.cases[index]
            before, after = pairs[index]
            reference = (case.expected,) if case.expected else ()
            try:
                win = self._judge.prefers(
                    ask, case.prompt, (after.as_turn(),), (before.as_turn(),), reference
                )
            except RequestError as error:
                errors.append(error)
                if not error.was_answered:
                    raise
                return []
            return [{"index": index, "win": win}]

        workload = Workload(
            items=pairs,
            total=len(pairs),
            work=judge_one,
            clients=[self._judge.client],
            requests=2 * len(pairs),
            # The request alone is the key, so that a verdict is found whichever rows are evaluated.
            key=lambda _position, _index: None,
        )
        checkpoint = ReplyCheckpoint(folder / VERDICTS_FILE, {}, resume=True, force=False)
        progress = self.context.progress.without_partials()
        runner = RequestRunner(workload, self._limits_after(checkpoint), checkpoint, (), progress)
        with runner, stop_on_signals(runner):
            verdicts = {row["index"]: row["win"] for rows in runner.rows() for row in rows}

        first_error = f" First error: {errors[0]}" if errors else ""
        if runner.stopped:
            failure = SoupError(f"The judge did not finish. {runner.stopped.reason}{first_error}")
            failure.exit_code = runner.stopped.exit_code or 1
            raise failure
        if not verdicts and not any(error.was_answered for error in errors):
            raise SoupError(f"The judge answered no request.{first_error}")
        if errors:
            self.note(
                f"The judge gave no usable verdict on {len(errors):,} of {count(len(pairs), 'pair')} "
                f"of replies, which the win rate leaves out.{first_error}"
            )
        return verdicts

    def _limits_after(self, checkpoint: ReplyCheckpoint) -> RequestLimits:
        """What earlier evaluations spent does not count against this one's cap on tokens."""
        options = self.context.options
        if not options.max_total_tokens:
            return options
        return replace(options, max_total_tokens=checkpoint.usage.total + options.max_total_tokens)


def are_same_replies(first: ModelReply, second: ModelReply) -> bool:
    """Whether the judge, who is shown the answer and the calls, would see no difference."""
    return first.text.strip() == second.text.strip() and are_same_calls(first.calls, second.calls)
