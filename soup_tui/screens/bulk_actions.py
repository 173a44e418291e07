"""What can be done to every row in view at once."""

from collections.abc import Callable
from functools import partial

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.options import OptionValues, values_of
from soup_tui.engine.core.text import count
from soup_tui.engine.data.proposals import propose
from soup_tui.engine.privacy.redaction import redacted
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.dialogs.transform import TransformDialog
from soup_tui.screens.rows import RowScreen
from soup_tui.screens.transform_forms import TRANSFORM_FORMS, TransformForm

_Actions = dict[str, Callable[[], object]]


def decide_rows(screen: RowScreen, verb: Verb, numbers: list[int], reason: str) -> None:
    """Decide on these rows. If a filter picked them, it is saved as the rule behind the decision."""
    if verb is Verb.TAG and not reason.strip():
        raise InputError("A tag needs a name. Type one.")
    proposal = propose(verb, numbers, reason.strip())
    query = screen.query_now
    values: OptionValues = {"verb": verb.value, "reason": reason}
    if len(numbers) > 1 and (query.search or query.where) and not query.limit:
        values |= {"search": query.search, "regex": query.regex, "where": query.where}
    else:
        values["rows"] = numbers
    screen.decide_by(proposal, lambda: screen.say(f"done: {proposal.label}"), "decide", **values)


def offer_bulk_actions(screen: RowScreen) -> None:
    selection = screen.bench.selection
    actions = _transforms(screen)
    if not selection:
        if len(screen.bench.data.origins) > 1:
            actions["merge the files into one"] = partial(screen.operate, "merge", {})
        _offer(screen, actions)
        return
    index = screen.bench.data.index

    def decide_all(verb: Verb, reason: str) -> None:
        index.reach(max(selection.positions) + 1)
        decide_rows(screen, verb, [index.number(position) for position in selection.positions], reason)

    def ask_for_tag() -> None:
        screen.app.call_later(screen.ask_line, f"tag {rows}", partial(decide_all, Verb.TAG))

    rows = count(len(selection.positions), "row")
    reason = f"among the {redacted(selection.label)}"
    decisions: _Actions = {
        f"drop {rows}": partial(decide_all, Verb.DROP, reason),
        f"keep or restore {rows}": partial(decide_all, Verb.KEEP, reason),
        f"tag {rows}": ask_for_tag,
    }
    if selection.query:
        decisions["export those that are not dropped"] = partial(
            screen.operate, "export", values_of(selection.query)
        )
    _offer(screen, decisions | actions)


def offer_transforms(screen: BenchScreen) -> None:
    _offer(screen, _transforms(screen))


def _transforms(screen: BenchScreen) -> _Actions:
    selection = screen.bench.selection
    if selection and not selection.is_whole:
        raise SoupError("The search is still going. Try again when it has finished.")
    if selection and not selection.positions:
        raise SoupError("No row is in view. Change the search or the filter.")
    return {f"{form.title}…": partial(_open_transform, screen, form) for form in TRANSFORM_FORMS}


def _open_transform(screen: BenchScreen, form: TransformForm) -> None:
    screen.app.push_screen(TransformDialog(screen, form))


def _offer(screen: BenchScreen, actions: _Actions) -> None:
    selection = screen.bench.selection
    screen.app.push_screen(
        Menu(selection.label if selection else "all rows", actions, lambda action: action())
    )
