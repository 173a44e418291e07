"""The options of everything that opens a dataset."""

from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.options import option


@dataclass(frozen=True, kw_only=True)
class OpenOptions:
    format: str = option("The rows' format, such as alpaca, sharegpt, chatml or dpo.", "auto")
    raw: bool = option("Ignore the journal of decisions.", False)
    workspace: Path | None = option("Keep the journal in this folder.", None)
