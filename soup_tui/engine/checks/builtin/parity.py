"""The ways in which `verify` finds that a server differs from a run."""

from soup_tui.engine.checks.check import Check, Stage

CHECKS = (
    # The prompt.
    Check("missing_template", "a server applies no chat template", Stage.NOTICE),
    Check("wrong_template", "a server's chat template is not the run's", Stage.NOTICE),
    Check("doubled_bos", "a server adds a BOS token that the trained prompt does not have", Stage.NOTICE),
    Check("missing_bos", "a server leaves out the BOS token", Stage.NOTICE),
    Check("default_system_prompt", "a server has another default system prompt", Stage.NOTICE),
    Check("template_variables", "a server's template variables are not the run's", Stage.NOTICE),
    Check("wrong_tokenizer", "a server splits the same prompt into other tokens", Stage.NOTICE),
    Check("unservable_prompt", "no server can give a model the prompt that it was trained on", Stage.NOTICE),
    Check("request_refused", "a server refuses a conversation like those that were trained", Stage.NOTICE),
    # The reply.
    Check("wrong_stop_token", "a server's replies run on, or are cut short", Stage.NOTICE),
    Check("adapter_not_applied", "a server replies as the base model does", Stage.NOTICE),
    Check("tuning_undetected", "a run's model and its base reply too alike to tell apart", Stage.NOTICE),
    Check("sampling", "a server samples or penalizes repetition, even at temperature 0", Stage.NOTICE),
    Check("tool_grammar", "a server forces tool calls into another form than was trained", Stage.NOTICE),
    Check("quantization", "a server's quantized weights change its predictions", Stage.NOTICE),
    Check("wrong_weights", "a server replies like neither a run's model nor its base", Stage.NOTICE),
)
