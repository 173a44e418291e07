"""The model card of an export: the run's, with how to serve these files and what merging cost."""

from pathlib import Path

from soup_tui.engine.core.card_file import README
from soup_tui.engine.core.text import count
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_files import copy_model_files, is_hub_model, multimodal_class
from soup_tui.engine.privacy.scrubbing import public_name
from soup_tui.engine.publishing.markdown import code_block, text
from soup_tui.engine.serving.formats import ExportFormat
from soup_tui.engine.training.merging.report import MergeReport
from soup_tui.engine.training.model_card.card import SYSTEM_PROMPT_WITHHELD, ModelCard, library_of
from soup_tui.engine.training.model_card.usage import PythonUsage

# Most licences require that a copy goes with any model that is derived from theirs.
_LICENSE_FILES = ("LICENSE", "LICENSE.txt")


def write_card(export: ExportFormat, folder: Path, repo: str | None) -> None:
    """Add the card and the base's licence to a folder that has the export's other files."""
    source = export.source
    is_gguf = any(folder.glob("*.gguf"))
    usage = []
    if not is_gguf:
        example = PythonUsage(
            outputs=source.model.outputs,
            is_adapter=(folder / ADAPTER_CONFIG).exists(),
            is_chat=source.is_chat,
            own_class=multimodal_class(source.base),
            repo=repo,
        )
        usage.append(code_block(example.code(), "python"))
    if (folder / ADAPTER_CONFIG).exists() and not is_hub_model(source.base):
        usage.insert(
            0,
            f"This is an adapter for {text(public_name(source.base))}, which is not on the Hub. "
            "Put that model's "
            "folder, or a link to it, in this one first.",
        )
    if commands := export.commands(Path()):
        usage += ["To serve it, run this in the model's folder:", code_block("\n".join(commands), "sh")]
    if source.withholds_system_prompt:
        usage.append(SYSTEM_PROMPT_WITHHELD)
    elif source.has_system_prompt:
        usage.append("A conversation with no system prompt gets the one that the model was trained with.")

    card = ModelCard(
        run=source.run,
        name=source.name,
        library="gguf" if is_gguf else library_of(folder),
        usage=usage,
        checkpoint=source.checkpoint,
        weights_notes=[text(describe_weights(export))],
    )
    (folder / README).write_text(card.text(), "utf-8", errors="replace")
    copy_model_files(source.base, _LICENSE_FILES, folder)


def describe_weights(export: ExportFormat) -> str:
    """The type of the weights and the loss that was measured with them, or nothing for an adapter."""
    merge = export.written.merge
    if merge is None:
        return ""
    file_type = export.written.weight_type
    if file_type == merge.weight_type:
        return _describe_merge(merge)
    return f"{_describe_merge(merge)} They were then converted to {file_type}, and not measured again."


def _describe_merge(merge: MergeReport) -> str:
    sentence = f"The weights were saved in {merge.weight_type}."
    if merge.merged_loss is None or merge.tuned_loss is None or merge.base_loss is None:
        return sentence
    rows = count(merge.rows, "held-out row" if merge.is_held_out else "training row")
    return (
        f"{sentence} On {rows} their loss is {merge.merged_loss:.4f}, "
        f"against {merge.tuned_loss:.4f} before saving "
        f"and {merge.base_loss:.4f} for the base, so they keep {merge.kept_gain:.1%} of the gain."
    )
