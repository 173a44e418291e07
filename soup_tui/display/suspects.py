"""Shows the training rows that are suspected of a model's failures."""

from soup_tui.display.conversation import badge, gist, one_line, show_row
from soup_tui.display.document import GUTTER, Block, Document, Styled, Tone, line, single_line, truncated
from soup_tui.engine.core.result import show_rows
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.attribution.suspects import Attribution, Suspect, SuspectList

_REPORT_WIDTH = 78
_HEADING = "      row  near   loss  "
# The share of the rest of a line that the reply gets.
_REPLY_SHARE = 0.3


def _columns(reply: Styled, prompt: Styled, width: int) -> Styled:
    room = width - len(_HEADING)
    return [*single_line(reply, round(room * _REPLY_SHARE)), ("  ", Tone.PLAIN), *prompt]


def suspects_heading(width: int) -> Styled:
    return [(_HEADING, Tone.DIM), *_columns([("reply", Tone.DIM)], [("prompt", Tone.DIM)], width)]


def suspect_line(suspect: Suspect, width: int, *, is_marked: bool) -> Styled:
    """A mark or the row's state, and then its number, similarity, loss, reply and prompt."""
    evidence = suspect.evidence
    row = suspect.found.row
    sign = badge(row) if row else ("?", Tone.WARN)
    if is_marked and row and not row.dropped:
        sign = "●", Tone.KEY
    loss = f"{evidence.loss.loss:6.2f}" if evidence.loss else f"{'–':>6}"
    spans: Styled = [
        sign,
        (f"{suspect.row:>8,} ", Tone.BOLD),
        (f"{evidence.similarity:5.2f} ", Tone.DIM),
        (f"{loss}  ", Tone.WARN if evidence.has_high_loss else Tone.DIM),
    ]
    if row is None:
        return [*spans, ("not found", Tone.WARN)]
    prompt, reply = gist(row)
    tone = Tone.DIM if row.dropped else Tone.PLAIN
    return [
        *spans,
        *_columns([(reply, Tone.BAD if evidence.teaches_error else tone)], [(prompt, tone)], width),
    ]


def show_suspect(suspect: Suspect) -> Document:
    """The evidence against a row, and the row as it is now."""
    evidence = suspect.evidence
    verdict = ("likely: ", Tone.BAD) if evidence.is_likely else ("weak evidence: ", Tone.DIM)
    facts = [f"row {suspect.row:,} of {suspect.source}"]
    if loss := evidence.loss:
        facts.append(f"loss {loss.loss:.3f} at step {loss.step:,} (percentile {loss.percentile * 100:.0f})")
    if len(suspect.failures) > 1:
        numbers = show_rows([case.number for case in suspect.failures], limit=3)
        facts.append(f"near {count(len(suspect.failures), 'failure')}: rows {numbers}")
    document = [Block([verdict, (suspect.reason, Tone.PLAIN)]), line(" · ".join(facts), Tone.DIM)]
    found = suspect.found
    if found.note:
        document.append(line(found.note, Tone.WARN))
    if found.row and found.data is not None:
        document += show_row(found.row, found.data.journal.decisions(found.position))
    return document


def show_suspects(listed: SuspectList) -> Document:
    """A table for each source, since a row's number means nothing without it."""
    document = []
    for source in dict.fromkeys(suspect.source for suspect in listed.suspects):
        document += [line(f"Suspects in {source}; ● is likely", Tone.BOLD)]
        document += [Block(suspects_heading(_REPORT_WIDTH))]
        for suspect in listed.suspects:
            if suspect.source == source:
                spans = suspect_line(suspect, _REPORT_WIDTH, is_marked=suspect.evidence.is_likely)
                document.append(Block(truncated(spans, _REPORT_WIDTH)))
    return document


def failures_lines(attribution: Attribution) -> list[Styled]:
    """A few lines on what the suspects are suspected of, and on references that are in doubt."""
    failures = attribution.failures
    lines: list[Styled] = []
    if len(failures) == 1:
        [failure] = failures
        reply = failure.tuned.reply
        turns = [
            ("asked", failure.case.prompt[-1] if failure.case.prompt else None, Tone.PLAIN),
            ("replied", reply.as_turn() if reply else None, Tone.BOLD),
            ("reference", failure.case.reference, Tone.GOOD),
        ]
        lines = [
            [(f"{label:<{GUTTER}}", Tone.DIM), (one_line(turn), tone)] for label, turn, tone in turns if turn
        ]
        doubt = "Similar rows side with the model. If the reference is wrong: esc, then e."
    else:
        lines = [[("The rows with most against them, over all these failures, come first.", Tone.DIM)]]
        numbers = show_rows(sorted({case.number for case in attribution.doubtful}), limit=4)
        doubt = f"Check the references of the evaluated rows {numbers}."
    if attribution.doubtful:
        lines.append([(f"! {doubt}", Tone.WARN)])
    elif not any(evidence.is_likely for evidence in attribution.suspects):
        lines.append(
            [("No row stands out: there is little against these but that they are near.", Tone.WARN)]
        )
    return lines
