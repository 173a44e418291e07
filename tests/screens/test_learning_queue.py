from soup_tui import engine
from soup_tui.screens.learning_queue import LEARNING, LearningQueue
from tests.engine.selection.test_active_sample import REFUSALS, replies
from tests.support import write


async def started(user, **options):
    await user.press("4")
    queue = LearningQueue(user.bench)
    queue.start(embed_model="tfidf", **options)
    await user.settle()
    return queue


def numbers(bench):
    return [position + 1 for position in bench.positions]


async def test_verdicts_bring_similar_rows_forward_and_leave_the_way_back_alone(use):
    async with use(write(replies())) as user:
        queue = await started(user)
        bench = user.bench
        assert (bench.selection.label, sorted(numbers(bench))) == (LEARNING, list(range(1, 101)))
        seen = []
        while len(set(seen) & set(REFUSALS)) < len(REFUSALS):
            seen.append(bench.row.number)
            await user.press("b" if seen[-1] in REFUSALS else "a")
            on_screen = bench.row.number
            queue.after_verdict()
            await user.settle()
            assert numbers(bench)[: bench.cursor + 1] == [*seen, on_screen]
        first_found = min(map(seen.index, REFUSALS))
        assert len(seen) - first_found < 2 * len(REFUSALS)
        assert sorted(numbers(bench)) == list(range(1, 101))
        queue.close()


async def test_the_row_on_screen_stays_when_the_queue_is_ready(use):
    async with use(write(replies())) as user:
        await user.press("4", "right", "right")
        await started(user, pool=10)
        assert (user.bench.selection.label, user.bench.row.number) == (LEARNING, 3)


async def test_a_burst_of_verdicts_is_fitted_twice_and_none_is_missed(use, monkeypatch):
    async with use(write(replies())) as user:
        queue = await started(user)
        fits = []
        refit = queue._process.refit
        monkeypatch.setattr(queue._process, "refit", lambda: fits.append(1) or refit())
        for number, verdict in ((1, "good"), (2, "good"), (10, "bad"), (20, "bad"), (30, "bad")):
            user.bench.data.judge(number, verdict)
            queue.after_verdict()
        await user.settle()
        ahead = [number for number in numbers(user.bench)[1:] if number not in (1, 2, 10, 20, 30)]
        expected = set(REFUSALS[3:]) - {user.bench.row.number}
        assert (len(fits), set(ahead[: len(expected)])) == (2, expected)
        queue.close()


async def test_rows_that_others_judge_leave_the_queue_and_ones_own_keep_their_places(use):
    path = write(replies())
    other = engine.open(path, author="someone else")
    other.judge(10, "bad")
    async with use(path) as user:
        queue = await started(user)
        before = numbers(user.bench)
        assert 10 not in before
        await user.press("b", "b", "b", "left", "left", "left")
        other.judge(before[50], "good")
        user.bench.data.journal.refresh()
        queue.after_verdict()
        await user.settle()
        assert numbers(user.bench)[:3] == before[:3]
        assert set(before) - set(numbers(user.bench)) == {before[50]}
        queue.close()


async def test_another_selection_is_left_alone_and_ends_the_learner(use):
    async with use(write(replies())) as user:
        queue = await started(user)
        process = queue._process
        user.bench.select_rows("mine", [10, 1, 20])
        await user.press("b")
        queue.after_verdict()
        await user.settle()
        assert (numbers(user.bench), process.alive) == ([10, 1, 20], False)

        queue.start(embed_model="tfidf")
        user.bench.select_rows("chosen meanwhile", [5])
        await user.settle()
        assert user.bench.selection.label == "chosen meanwhile"


async def test_a_failure_is_shown_and_selects_nothing(use):
    async with use(write(replies())) as user:
        queue = await started(user, find="toxic = true")
        queue.after_verdict()
        assert user.bench.selection is None
        assert any("no column toxic" in toast for toast in user.toasts)
