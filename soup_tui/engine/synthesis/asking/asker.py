"""Sends the requests of `data ask`, and saves each answer as it arrives."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.request_errors import RequestError
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, Workload
from soup_tui.engine.inference.runner_contexts import stop_on_signals, temporary_runner
from soup_tui.engine.synthesis.asking.answer_reading import read_answer
from soup_tui.engine.synthesis.asking.cache import AnswerCache
from soup_tui.engine.synthesis.asking.options import AskOptions
from soup_tui.engine.synthesis.asking.prompt import request_about
from soup_tui.engine.synthesis.asking.question import show_value

_EXCERPT_CHARACTERS = 200


class Asker:
    """Asks one model one question about rows.

    Its runner keeps no checkpoint, which is for one job on one file. The cache does that work for every job.
    """

    def __init__(self, data: Dataset, options: AskOptions, client: Client, cache: AnswerCache) -> None:
        self._data = data
        self._options = options
        self._question = options.typed_question
        self._client = client
        self._cache = cache
        # By key, the kind and message of each request that got no reply. The next run sends those again.
        self.errors: dict[str, tuple[str, str]] = {}
        self.runner: RequestRunner

    @contextmanager
    def running(self, requests: int, progress: Progress) -> Iterator[None]:
        """Inside this, `ask` may be called several times, within one token budget and one progress bar."""
        workload = Workload(items=(), total=requests, work=self._answer, clients=[self._client])
        with temporary_runner(workload, self._options, progress) as runner, stop_on_signals(runner):
            self._cache.prepare_to_write()
            self.runner = runner
            yield

    def ask(self, positions: Iterable[int]) -> None:
        """Ask about the rows at these positions, until all are done or the runner is stopped."""
        self.runner.workload = replace(self.runner.workload, items=map(self._data.row_at, positions))
        for _ in self.runner.rows():
            pass

    def _answer(self, row: Row, requester: Requester) -> list[Record]:
        """Get and save one row's answer. The record that it returns is what a detached job shows of it."""
        shown = self._options.row_view.show(row)
        key = shown.key
        if self._cache.has_usable_answer(key):  # Another job has paid for it since this one began.
            return []
        request = request_about(self._question, shown.parts, self._client.options.temperature or 0)
        try:
            reply = requester.reply(self._client, request)
        except RequestError as error:
            self.errors[key] = error.kind, str(error)
            raise
        answer = read_answer(reply, self._question, shown.whole)
        self._cache.put(key, answer, reply, self._options.max_tokens)
        if answer.failure:
            failure = RequestError(answer.failure, answer.reason)
            self.runner.record_failure(failure)
            raise failure
        value = "no answer" if answer.value is None else show_value(answer.value)
        excerpt = clip(answer.quote or shown.parts[0].text, _EXCERPT_CHARACTERS)
        return [{"prompt": f"row {row.number:,}: {excerpt}", "completion": f"{value} · {answer.reason}"}]
