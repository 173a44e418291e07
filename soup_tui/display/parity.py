"""Shows how a server compares with a run: each prompt and reply, and the first token that differs."""

from collections.abc import Sequence

from soup_tui.display.document import GAP, Block, Document, Span, Styled, Tone, labelled, line
from soup_tui.display.tables import table
from soup_tui.engine.core.text import clip
from soup_tui.engine.serving.parity.report import (
    ConversationReport,
    Difference,
    Match,
    Parity,
    PromptReport,
    ReplyReport,
)

_TONES = {Match.DIFFERS: Tone.BAD, Match.UNKNOWN: Tone.DIM, Match.NEAR_TIE: Tone.PLAIN}
_BLANK = "", Tone.DIM
_GUTTER = 8
_MAX_REPLY_CHARACTERS = 140


def show_parity(parity: Parity) -> Document:
    # Prompts and replies have a table each, as one for both would not fit in 80 columns.
    prompts = [[_name_cell(each), *_prompt_cells(each.prompt)] for each in parity.conversations]
    replies = [[_name_cell(each), *_reply_cells(each.reply)] for each in parity.conversations if each.reply]
    document = [
        line(f"The run and the server, on {parity.rows_name} rows", Tone.BOLD),
        *table([_header("prompt", "tokens"), *prompts], align="<<>"),
    ]
    if replies:
        document += [GAP, *table([_header("reply", "stops", "logprob Δ"), *replies], align="<<<>")]
    if difference := _first_difference(parity.conversations):
        document += [GAP, *difference]
    if parity.unchecked:
        document += [GAP, line(f"Not checked: {'; '.join(parity.unchecked)}.", Tone.DIM)]
    return document


def _header(*headings: str) -> Styled:
    return [_BLANK, *((heading, Tone.DIM) for heading in headings)]


def _name_cell(conversation: ConversationReport) -> Span:
    return conversation.name, Tone.DIM if conversation.row is None else Tone.PLAIN


def _match_cell(match: Match) -> Span:
    return match.value, _TONES.get(match, Tone.GOOD)


def _prompt_cells(prompt: PromptReport | None) -> Styled:
    if prompt is None:
        return [("refused", Tone.BAD), _BLANK]
    if prompt.server_tokens in (None, prompt.our_tokens):
        return [_match_cell(prompt.match), (f"{prompt.our_tokens:,}", Tone.DIM)]
    return [_match_cell(prompt.match), (f"{prompt.our_tokens:,} → {prompt.server_tokens:,}", Tone.BAD)]


def _reply_cells(reply: ReplyReport) -> Styled:
    stops = {(True, True): "both", (True, False): "run", (False, True): "server", (False, False): "neither"}
    error = "" if reply.log_prob_error is None else f"{reply.log_prob_error:.3f}"
    return [
        _match_cell(reply.match),
        (stops[reply.ours_stopped, reply.server_stopped], Tone.DIM),
        (error, Tone.DIM),
    ]


def _first_difference(conversations: Sequence[ConversationReport]) -> Document:
    """One example, and a row's before a variation's. A wrong prompt comes first, as it explains a reply."""
    rows = [each for each in conversations if each.row is not None]
    return _prompt_difference(rows) or _reply_difference(rows) or _prompt_difference(conversations)


def _prompt_difference(conversations: Sequence[ConversationReport]) -> Document:
    for each in conversations:
        if each.prompt and each.prompt.first_difference:
            return _show_difference(f"Prompt, {each.name}", each.prompt.first_difference)
    return []


def _reply_difference(conversations: Sequence[ConversationReport]) -> Document:
    for each in conversations:
        if (reply := each.reply) and reply.match is Match.DIFFERS:
            if reply.first_difference:
                return _show_difference(f"Reply, {each.name}", reply.first_difference)
            return [
                line(f"Reply, {each.name}", Tone.BOLD),
                labelled("run", _whole_reply(reply.ours, stopped=reply.ours_stopped), gutter=_GUTTER),
                labelled("server", _whole_reply(reply.server, stopped=reply.server_stopped), gutter=_GUTTER),
            ]
    return []


def _whole_reply(text: str, *, stopped: bool) -> str:
    return f"{clip(_one_line(text), _MAX_REPLY_CHARACTERS)} ({'stops' if stopped else 'does not stop'})"


def _show_difference(title: str, difference: Difference) -> Document:
    document = [line(f"{title}: the first token that differs is number {difference.token:,}", Tone.BOLD)]
    if difference.before:
        document.append(labelled("after", _one_line(difference.before), Tone.DIM, gutter=_GUTTER))
    for label, tokens, tone in (("run", difference.ours, Tone.GOOD), ("server", difference.server, Tone.BAD)):
        spans = [
            (f"[{_one_line(token)}]", Tone.PLAIN if index else tone) for index, token in enumerate(tokens)
        ]
        document.append(Block(spans or [("(ends here)", tone)], [(label.ljust(_GUTTER), Tone.DIM)]))
    return document


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")
