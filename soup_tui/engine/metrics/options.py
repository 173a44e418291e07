"""The options that some metrics take."""

from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.options import option
from soup_tui.engine.inference.judge import JudgeOptions, judge_option
from soup_tui.engine.inference.model_options import RequestLimits


@dataclass(frozen=True, kw_only=True)
class _SchemaAndJudge:
    """As a separate base class, these are listed before the judge's other options."""

    json_schema: Path | None = option("A JSON Schema file that replies should satisfy.", None, role="input")
    judge: str | None = judge_option()


@dataclass(frozen=True, kw_only=True)
class MetricOptions(RequestLimits, JudgeOptions, _SchemaAndJudge):
    """The options of all the metrics."""

    @property
    def has_judge(self) -> bool:
        return any((self.judge, self.judge_provider, self.judge_model, self.judge_api_base))
