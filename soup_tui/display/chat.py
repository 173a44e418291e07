"""Shows one model's side of a chat, with what is wrong with each reply."""

from soup_tui.display.conversation import show_example, show_turns
from soup_tui.display.document import GAP, Block, Document, Tone, line
from soup_tui.engine.evaluation.chat.history import Entry, History
from soup_tui.engine.formats.example import Example, Kind, Role, Turn
from soup_tui.engine.inference.model_reply import ModelReply

_TEXT_ROLE_NAMES = {Role.USER: "prompt", Role.ASSISTANT: "continuation"}


def show_context(context: Example | None) -> Document:
    """Show a chat's tools, template variables and system prompt, which are None until they are known."""
    if context is None:
        return [line("Reading the run's training rows…", Tone.DIM)]
    if context.kind is not Kind.CHAT:
        return [line("Plain text with no chat template, as in training.", Tone.DIM)]
    return show_example(context) or [line("No system prompt, tools or template variables.", Tone.DIM)]


def show_history(history: History, reply_so_far: ModelReply | None, *, continues_text: bool) -> Document:
    """Show a conversation, and the reply that is being generated, if there is one."""
    role_names = _TEXT_ROLE_NAMES if continues_text else {}
    blocks: Document = []
    for entry in history.entries:
        if entry.reply or entry.turn.text or entry.turn.role is not Role.USER:
            blocks += [*_show_turn(entry.turn, role_names), *_show_notes(entry, history.name), GAP]
    if reply_so_far and reply_so_far.raw.strip():
        blocks += _show_turn(reply_so_far.as_turn(), role_names)
    return blocks


def _show_turn(turn: Turn, role_names: dict[Role, str]) -> Document:
    """The role goes above the text, since half a terminal has no room for it at the side."""
    [block] = show_turns((turn,), role_names)
    return [Block([(text.rstrip(), tone) for text, tone in block.label]), Block(block.body)]


def _show_notes(entry: Entry, model_name: str) -> Document:
    reply = entry.reply
    if reply is None:
        return []
    problems = []
    if not entry.was_interrupted:
        if not reply.stopped:
            problems.append("never stopped: cut off at the token limit")
        if reply.has_broken_call:
            problems.append("a tool call cannot be read")
    if reply.leaked_tokens:
        problems.append(f"leaked template tokens: {' '.join(reply.leaked_tokens)}")

    facts = []
    if entry.was_interrupted:
        facts.append("you stopped it")
    if entry.was_sampled:
        facts.append("sampled")
    if entry.author != model_name:
        facts.append(f"written by {entry.author}")
    notes = [Block([(problem, Tone.WARN)], [("! ", Tone.WARN)]) for problem in problems]
    return [*notes, line(f"({', '.join(facts)})", Tone.DIM)] if facts else notes
