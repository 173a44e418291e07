"""What can be done to every row in view at once."""

from collections.abc import Callable
from functools import partial

from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.options import OptionValues, values_of
from soup_tui.engine.core.text import count
from soup_tui.engine.data.proposals import propose
from soup_tui.engine.privacy.redaction import redacted
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.rows import RowScreen


def decide_rows(screen: RowScreen, verb: Verb, numbers: list[int], reason: str) -> None:
    """Decide on these rows. If a filter picked them, it is saved as the rule behind the decision."""
    if verb is Verb.TAG and not reason.strip():
        raise InputError("A tag needs a name. Type one.")
    proposal = propose(verb, numbers, reason.strip())
    query = screen.query_now
    values: OptionValues = {"verb": verb.value, "reason": reason}
    if len(numbers) > 1 and (query.search or query.where):
        values |= {"search": query.search, "regex": query.regex, "where": query.where}
    else:
        values["rows"] = numbers
    screen.decide_by(proposal, lambda: screen.say(f"done: {proposal.label}"), "decide", **values)


def offer_bulk_actions(screen: RowScreen) -> None:
    selection = screen.bench.selection
    if not selection or not selection.is_whole:
        raise SoupError("The search is still going. Try again when it has finished.")
    if not selection.positions:
        raise SoupError("No row is in view. Change the search or the filter.")
    index = screen.bench.data.index

    def decide_all(verb: Verb, reason: str) -> None:
        index.reach(max(selection.positions) + 1)
        decide_rows(screen, verb, [index.number(position) for position in selection.positions], reason)

    def ask_for_tag() -> None:
        screen.app.call_later(screen.ask_line, f"tag {rows}", partial(decide_all, Verb.TAG))

    rows = count(len(selection.positions), "row")
    reason = f"among the {redacted(selection.label)}"
    actions: dict[str, Callable[[], object]] = {
        f"drop {rows}": partial(decide_all, Verb.DROP, reason),
        f"keep or restore {rows}": partial(decide_all, Verb.KEEP, reason),
        f"tag {rows}": ask_for_tag,
    }
    if selection.query:
        actions["export those that are not dropped"] = partial(
            screen.operate, "export", values_of(selection.query)
        )
    screen.app.push_screen(Menu(selection.label, actions, lambda action: action()))
