"""The fields in which the synthesis commands record how a row was made."""

from pathlib import Path

from soup_tui.engine.core.errors import GateError
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.data.output_chunks import holds_only_text

ANSWER = "_answer"
AUGMENT = "_augment"
BEST_OF_N = "_best_of_n"
EVOLVE = "_evolve"
FORGE = "_forge"
MAGPIE = "_magpie"
ALL = (ANSWER, AUGMENT, BEST_OF_N, EVOLVE, FORGE, MAGPIE)


def require_storable(name: str, options: WriteOptions, *outputs: Path | None) -> None:
    """Raise, before anything is paid for, if an output would be refused because it cannot hold this field."""
    for output in outputs:
        if output and holds_only_text(output) and not options.allow_loss:
            raise GateError(
                f"No request was sent, as the cells of {output} can hold the field {name} only as text. "
                f"Write JSONL or Parquet, or accept that with {option_name('allow_loss', True)}."
            )
