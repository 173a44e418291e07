"""What commands report about their own work, and not about a dataset's rows."""

from soup_tui.engine.checks.check import Check, Stage

CHECKS = (
    # Showing and checking rows.
    Check("changed", "the file changed on disk while it was open", Stage.NOTICE),
    Check("dropped", "the row that is being previewed is dropped", Stage.NOTICE),
    Check("error", "a stage of Health could not run", Stage.NOTICE),
    Check("generation_markers", "how the doctor locates the replies in a chat template", Stage.NOTICE),
    # Writing an output.
    Check("loss", "an output's format or file type cannot hold part of a row", Stage.NOTICE),
    Check("not_a_number", "NaN or an infinite number was written as null", Stage.NOTICE),
    Check("shared_prompts", "the parts of a split may share prompts", Stage.NOTICE),
    Check("unscored", "active sampling left out a row that has no reward score", Stage.NOTICE),
    Check("unknown_rows", "an imported decision is about a row that the dataset lacks", Stage.NOTICE),
    Check("left_out", "a row was left out of what a model generated", Stage.NOTICE),
    # Changing rows in bulk.
    Check("not_transformed", "a row cannot take a transform, and was left as it is", Stage.NOTICE),
    Check("transform_warning", "a transform leaves a row unfit for training", Stage.NOTICE),
    # Asking a model.
    Check("invalid_provider", "a saved provider in the config file cannot be used", Stage.NOTICE),
    Check("already_answered", "a row has a reply, so the teacher was not asked", Stage.NOTICE),
    Check(
        "moved_column", "a column that would change how a new reply is trained was set aside", Stage.NOTICE
    ),
    Check("metric_note", "how a metric grades the teacher's replies", Stage.NOTICE),
    # Publishing a dataset.
    Check("not_loadable", "`datasets` would not load the files that a card describes", Stage.NOTICE),
    Check("pushed_pii", "rows with personal data or secrets were pushed to the Hub", Stage.NOTICE),
    Check("unpushed_media", "pushed rows refer to local media files", Stage.NOTICE),
    # Ingesting traces.
    Check("failed", "a traced model call failed", Stage.NOTICE),
    Check("not_chat", "a trace is not a chat", Stage.NOTICE),
    Check("no_prompt", "a trace has a reply and no prompt", Stage.NOTICE),
    Check("scores", "the scores of some traces could not be fetched", Stage.NOTICE),
    Check("regeneration", "pairs made from regenerated replies may not show a preference", Stage.NOTICE),
    Check("pseudonyms", "some rows have pseudonyms that were made with another key", Stage.NOTICE),
    Check("no_confidence", "a model made a suggestion without saying how sure it is", Stage.NOTICE),
    Check("not_accepted", "a confident suggestion was left for a person to review", Stage.NOTICE),
    Check("empty_prompt", "pruning a prefix would have left a prompt empty", Stage.NOTICE),
    Check("inexact", "a row's format cannot hold its pruned prompt", Stage.NOTICE),
    # Training and evaluating.
    Check("memory", "a run may not fit in memory", Stage.NOTICE),
    Check("rows_left_out", "a run would leave out most of its rows", Stage.NOTICE),
    Check("prompt_strategy", "a run's prompt_strategy dropped a row", Stage.NOTICE),
    Check("wrong_kind", "a row is not of the kind that a run trains on", Stage.NOTICE),
    Check("not_carried", "a setting of a migrated config has no counterpart", Stage.NOTICE),
    Check("canary", "whether a model has memorised its canaries", Stage.NOTICE),
    Check("probe", "a trial run for a data mixture failed", Stage.NOTICE),
    Check("leak", "an evaluated row was trained on", Stage.NOTICE),
    Check("too_long", "an evaluated prompt does not fit a model's context", Stage.NOTICE),
    Check("cut_off", "many of a model's replies ran into the limit on tokens", Stage.NOTICE),
    Check("unmeasured", "a metric has a score for no row", Stage.NOTICE),
    Check("changed_base", "a base model's weights have changed since a run", Stage.NOTICE),
    Check("not_greedy", "an endpoint refuses temperature 0", Stage.NOTICE),
    Check("stopped", "not every reply was requested from an endpoint", Stage.NOTICE),
    Check("doubtful_reference", "similar training rows contradict an evaluated row", Stage.NOTICE),
    Check("spent_rows", "pairs from a blind review hold evaluated prompts", Stage.NOTICE),
    # Exporting a model.
    Check("ollama_template", "a Modelfile leaves out something that the chat template has", Stage.NOTICE),
    Check("private_system_prompt", "an export left out a system prompt with personal data", Stage.NOTICE),
    Check("tool_parser", "no parser of vLLM's is known for a template's tool calls", Stage.NOTICE),
    # Comparing runs.
    Check("no_task_metrics", "compared runs have no task metrics", Stage.NOTICE),
    Check("tokenizers", "compared runs have different tokenizers", Stage.NOTICE),
    Check("rows_unknown", "a run's rows are not known", Stage.NOTICE),
    Check("rows_recovered", "a run's rows were found again in its data", Stage.NOTICE),
    Check("rows_lost", "some of a run's rows are no longer in its data", Stage.NOTICE),
    Check("rows_by_words", "two runs' rows are compared by their words alone", Stage.NOTICE),
)
