"""Turns each prompt of `data answer` into its rows: samples replies, grades them, and picks among them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.json_spelling import encode_spelled
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.example import Turn
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.inference.request_errors import BlockedPromptError, RequestError
from soup_tui.engine.inference.request_runner import Requester
from soup_tui.engine.synthesis import provenance_fields
from soup_tui.engine.synthesis.answer_options import AnswerOptions
from soup_tui.engine.synthesis.answer_plan import AnswerPlan
from soup_tui.engine.synthesis.grading import Grader
from soup_tui.engine.synthesis.reply_prompts import Prompt
from soup_tui.engine.synthesis.reply_rows import RowBuilder
from soup_tui.engine.synthesis.teacher import Teacher, reply_content

# What a prompt gives is one record, which has a list of rows under each of these keys. They are JSON text,
# so that the user's values keep their spelling.
ROWS = "rows"
PAIRS = "pairs"


class _Scored(NamedTuple):
    reply: Turn
    score: float


class Answerer:
    """The state of one job. `sample` runs on the request threads, and `select` on the calling thread."""

    def __init__(self, data: Dataset, options: AnswerOptions, teacher: Teacher, plan: AnswerPlan) -> None:
        self._data = data
        self._options = options
        self._teacher = teacher
        self._plan = plan
        self._builder = RowBuilder()
        # The prompts that are between `sample` and `select`.
        self._sampled: dict[int, tuple[Prompt, list[ModelReply]]] = {}
        # By position. A prompt that has not been graded has NaN.
        self.pass_rates = np.full(len(data.index), np.nan)
        self._occurrences = Counter[str]()
        self._blocked_rows: list[int] = []
        self._failed_rows: list[int] = []
        self._unscored_rows: list[int] = []
        self.has_new_rows = False

    def occurrence(self, _: int, prompt: Prompt) -> int:
        """How many times this prompt has been asked so far. Call it once for each prompt, in order.

        Replies are saved under this and their request. So they are found wherever the row moves, and
        equal prompts still get samples of their own.
        """
        if not self._plan.asks(prompt):
            return 0
        content = digest(self._teacher.request(prompt.context).stored_fields)[:32]
        self._occurrences[content] += 1
        return self._occurrences[content]

    def sample(self, prompt: Prompt, ask: Requester) -> list[Record]:
        """Get a prompt's replies, and return the record that `select` then fills in."""
        replies = []
        if self._plan.asks(prompt):
            try:
                replies = self._teacher.sample(ask, prompt.context, self._options.n)
            except BlockedPromptError:
                self._blocked_rows.append(prompt.row.number)
                raise
            except RequestError as error:
                self._failed_rows.append(prompt.row.number)
                if error.was_answered and self._plan.grader:
                    self.pass_rates[prompt.row.position] = 0
                raise
        self._sampled[prompt.row.position] = prompt, replies
        return [{"position": prompt.row.position, ROWS: [], PAIRS: []}]

    def select(self, outcome: Record) -> str | None:
        """Add a prompt's rows to its record, or return why it has none.

        A metric is called here, as the user's function may need the main thread, as math-verify does.
        """
        prompt, replies = self._sampled.pop(outcome["position"])
        if not self._plan.asks(prompt):
            copy = self._builder.sft_row(
                prompt.row.number,
                prompt.context,
                prompt.own_reply,
                prompt.other_columns,
                train_history=prompt.trains_earlier_replies,
            )
            outcome[ROWS] = _as_texts([copy])
        elif grader := self._plan.grader:
            outcome |= self._graded_rows(prompt, replies, grader)
        else:
            turns = {reply_content(turn): turn for turn in map(ModelReply.as_turn, replies)}
            outcome[ROWS] = _as_texts(self._sft_rows(prompt, [(turn, {}) for turn in turns.values()]))
        return None if outcome[ROWS] else "no reply passed"

    def findings(self) -> list[Finding]:
        at_zero = map(self._data.index.number, np.flatnonzero(self.pass_rates == 0).tolist())
        never_passed = sorted(set(at_zero).difference(self._failed_rows))
        rows_by_problem = {
            ("blocked_prompt", "left out, as a content filter blocked the prompt"): sorted(
                self._blocked_rows
            ),
            ("no_usable_reply", "left out, as the teacher gave no usable reply"): sorted(self._failed_rows),
            ("never_passed", "left out, as no reply passed"): never_passed,
            ("not_scored", "left out, as the metric returned None for every reply"): self._unscored_rows,
        }
        findings = [
            Finding.of_rows(check, Severity.MINOR, reason, rows)
            for (check, reason), rows in rows_by_problem.items()
            if rows
        ]
        return findings + self._builder.findings()

    def _graded_rows(self, prompt: Prompt, replies: list[ModelReply], grader: Grader) -> Record:
        scores = grader.scores(prompt, replies)
        scored = [
            _Scored(reply.as_turn(), score)
            for reply, score in zip(replies, scores, strict=True)
            if score is not None
        ]
        # A reply that was cut off or is otherwise unusable counts as failing.
        attempts = self._options.n - scores.count(None)
        if not attempts:
            self._unscored_rows.append(prompt.row.number)
            return {}
        pass_rate = sum(grader.passes(each.score) for each in scored) / attempts
        self.pass_rates[prompt.row.position] = pass_rate

        distinct = {reply_content(each.reply): each for each in scored}.values()
        best_first = sorted(distinct, key=lambda each: each.score, reverse=grader.higher_is_better)
        passing = [each for each in best_first if grader.passes(each.score)]
        failing = [each for each in best_first if not grader.passes(each.score)]
        grades = {"metric": grader.name, "pass_rate": pass_rate}
        kept = [(each.reply, grades | {"score": each.score}) for each in passing]
        if self._options.trial and not passing:
            # It shows why the prompt fails, and a trial on hard prompts ends as soon as any other.
            kept = [(failing[0].reply, {"passed": False} | grades | {"score": failing[0].score})]
        rows = self._sft_rows(prompt, kept)
        pairs = []
        if self._options.emit_pairs and passing and failing:
            pairs.append(self._pair(prompt, passing[0], failing[-1], grades))
        return {ROWS: _as_texts(rows), PAIRS: _as_texts(pairs)}

    def _sft_rows(self, prompt: Prompt, replies: list[tuple[Turn, Record]]) -> Iterator[Record]:
        # Earlier replies were not graded, and would be trained once for each new reply.
        train_history = prompt.trains_earlier_replies and self._options.n == 1 and not self._plan.grader
        columns = prompt.columns_beside_new_reply
        for reply, grades in replies[: self._options.max_per_prompt]:
            row = self._builder.sft_row(
                prompt.row.number, prompt.context, (reply,), columns, train_history=train_history
            )
            self.has_new_rows = True
            yield row | self._provenance(prompt, grades)

    def _pair(self, prompt: Prompt, chosen: _Scored, rejected: _Scored, grades: Record) -> Record:
        replies = (chosen.reply, rejected.reply)
        pair = self._builder.pair_row(
            prompt.row.number, prompt.context, replies, prompt.columns_beside_new_reply
        )
        scores = {"chosen_score": chosen.score, "rejected_score": rejected.score}
        return pair | self._provenance(prompt, grades | scores)

    def _provenance(self, prompt: Prompt, grades: Record) -> Record:
        source = {"model": self._teacher.client.label, "source_line": prompt.row.number, "n": self._options.n}
        return {provenance_fields.ANSWER: source | grades}


def _as_texts(rows: Iterable[Record]) -> list[str]:
    return [encode_spelled(row).decode() for row in rows]


def lines_of(outcomes: Iterable[Record], key: str) -> Iterator[bytes]:
    """The ROWS or the PAIRS of these prompts' records, as JSON lines."""
    return (text.encode() for outcome in outcomes for text in outcome[key])
