"""Checks of a row's tokens and labels under a model's chat template. `data doctor` reports them."""

from msgspec.structs import replace

from soup_tui.engine.checks.check import Check, Grading, Repair, Stage
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Role, Text


def _merge_system_prompt(sample: Sample) -> Record | None:
    example = sample.example
    reader = sample.row.reader
    if not example or len(example.turns) < 2 or reader.mapping:
        return None
    if not reader.format or not reader.format.write:
        return None
    system, user, *later = example.turns
    if (system.role, user.role) != (Role.SYSTEM, Role.USER):
        return None
    merged = replace(user, parts=(Text(system.text + "\n\n"), *user.parts))
    return example.extra | reader.format.write_example(replace(example, turns=(merged, *later)))


CHECKS = (
    Check(
        "chat_template",
        "the model has no chat template",
        Stage.DOCTOR,
        severity=Severity.MAJOR,
        stops_stage=True,
        advice="choose an instruct model, or give a chat_template",
    ),
    Check(
        "template_render",
        "the chat template cannot render the row",
        Stage.DOCTOR,
        grading=Grading(minor=0, major=0.1),
        passed="every row renders",
        advice="repair the row as the message says, or use a chat_template that accepts it",
    ),
    Check(
        "eos_in_labels",
        "a reply has no end-of-turn token in its labels",
        Stage.DOCTOR,
        grading=Grading(minor=0, major=0.5),
        advice="set train_on_eot, or add the template's end token with new_special_tokens",
        passed="every trained reply ends with an end-of-turn token",
    ),
    Check(
        "bos_duplication",
        "the text begins with two BOS tokens",
        Stage.DOCTOR,
        grading=Grading(minor=0, major=0.5),
        drops=True,
        advice="take the BOS token out of the rows or the template",
        passed="no row has a doubled BOS token",
    ),
    Check(
        "system_role",
        "the template leaves out the system prompt",
        Stage.DOCTOR,
        repair=Repair("move the system prompt into the first user message", _merge_system_prompt),
        passed="no system prompt is left out",
        advice="use a chat_template that shows the system prompt",
    ),
    Check(
        "truncation_risk",
        "trained tokens are cut off at the maximum length",
        Stage.DOCTOR,
        grading=Grading(minor=0, major=0.2),
        drops=True,
        advice="raise max_length",
        passed="no reply is cut off",
    ),
    Check(
        "over_max_length",
        "drop_long_rows leaves the row out",
        Stage.DOCTOR,
        advice="raise max_length",
    ),
    Check(
        "control_tokens",
        "the text contains a special token",
        Stage.DOCTOR,
        drops=True,
        advice="take the special tokens out of the text, since the template adds its own",
    ),
    Check(
        "lost_text",
        "the template leaves out the text of a message",
        Stage.DOCTOR,
        advice="use a chat_template that shows every role and every part of a message",
    ),
    Check(
        "lost_tool_call",
        "the template leaves out a tool call",
        Stage.DOCTOR,
        advice="use a chat_template that shows tool calls, such as qwen2_5",
    ),
    Check(
        "lost_reasoning",
        "the template leaves out reasoning",
        Stage.DOCTOR,
        advice="set sequence_per_reply if only earlier replies lose it, or else reasoning_format: inline",
    ),
    Check(
        "lost_tools",
        "the template leaves out the tool definitions",
        Stage.DOCTOR,
        advice="use a chat_template that shows tools, such as qwen2_5",
    ),
    Check(
        "lost_documents",
        "the template leaves out the documents",
        Stage.DOCTOR,
        advice="use a chat_template that shows documents, or put them in the prompt",
    ),
    Check(
        "unused_template_variable",
        "chat_template_kwargs has a variable that the template does not read",
        Stage.DOCTOR,
        advice="check its spelling, and that the template is the one that the data was made for",
    ),
    Check(
        "empty_think",
        "an empty think block is trained, which teaches the model to skip its reasoning",
        Stage.DOCTOR,
        advice="set mask_empty_think, unless the model should learn to skip its reasoning",
    ),
    Check(
        "inline_reasoning",
        "a <think> block is trained as answer text, though the template has its own place for reasoning",
        Stage.DOCTOR,
        advice="set reasoning_format: field",
    ),
    Check(
        "doubled_think",
        "the template writes a think block of its own before the reply's",
        Stage.DOCTOR,
        advice="turn the template's thinking mode on in chat_template_kwargs, or use another chat_template",
    ),
    Check(
        "untemplated_completion",
        "a prompt and completion are trained as plain text on a model that has a chat template",
        Stage.DOCTOR,
        advice="set completions_as_chat, if the model will be used through its chat template",
    ),
    Check(
        "prompt_boundary",
        "one token spans the prompt and the completion",
        Stage.DOCTOR,
        advice="move the space at the end of the prompt to the start of the completion",
    ),
    Check(
        "nothing_to_train",
        "no token is left to train",
        Stage.DOCTOR,
        also_in=(Stage.READING,),
        advice="check the row's loss flags, and that its reply is not empty",
    ),
    Check(
        "no_labels",
        "a tokenized row has no labels",
        Stage.DOCTOR,
        advice="tokenize the rows again, with labels",
    ),
    Check(
        "shifted_labels",
        "a label is neither -100 nor its own token",
        Stage.DOCTOR,
        advice="tokenize the rows again without shifting the labels, which the trainer does",
    ),
    Check(
        "unknown_token",
        "a token id is beyond the model's vocabulary",
        Stage.DOCTOR,
        advice="use the model whose tokenizer made these rows, or tokenize them again",
    ),
    Check(
        "media",
        "the row has an image, audio or video part, and only text is trained",
        Stage.DOCTOR,
        advice="take the media out of the row if its text stands alone",
    ),
    Check(
        "not_maskable",
        "this kind of row is not trained through a loss mask",
        Stage.DOCTOR,
        advice="convert the rows to chats, or leave the model out of this check",
    ),
)
