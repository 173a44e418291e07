"""The options of every command that sends requests to a model."""

from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.options import Parameter, option


def may_name_provider(parameter: Parameter) -> bool:
    """Whether an option's value may be a saved provider's name."""
    return parameter.name in ("provider", "judge_provider", "judge", "against") and not parameter.role


@dataclass(frozen=True, kw_only=True)
class ProviderOptions:
    """Which model to use, where it runs, and how to sample from it."""

    provider: str | None = option(
        "A saved provider's name, or openai, azure, anthropic, ollama, llamacpp, vllm, server or local.",
        None,
        purpose="provider",
    )
    model: str | None = option(
        "The model's name, or the Azure deployment's.", None, short="-m", aliases=("-d", "--deployment")
    )
    base_url: str | None = option(
        "The server's base URL.", None, aliases=("--api-base", "--endpoint"), purpose="provider"
    )
    api_key: str | None = option("The API key, if it is not in the environment.", None, secret=True)
    api_version: str | None = option("The API version, for Azure or Anthropic.", None)
    temperature: float | None = option("The sampling temperature; by default, 1.", None, minimum=0, maximum=2)
    max_tokens: int = option(
        "The maximum number of tokens in a reply.",
        2048,
        minimum=1,
        aliases=("--max-new-tokens", "--max-completion-tokens"),
    )
    device: str = option("The device for a local model, such as cpu or cuda.", "auto")


@dataclass(frozen=True, kw_only=True)
class RequestLimits:
    """Limits on sending requests. None of them changes a request, so they may differ after a resume."""

    concurrency: int | None = option(
        "The number of concurrent requests; by default, 4 to 32 depending on the provider.",
        None,
        minimum=1,
        maximum=512,
    )
    retries: int = option("How many times to retry a failed request.", 4, minimum=0, maximum=20)
    request_timeout: float = option("The timeout for a whole reply, in seconds.", 120.0, minimum=0.01)
    max_total_tokens: int | None = option(
        "Stop once prompts and replies have used this many tokens in total.", None, minimum=1
    )


@dataclass(frozen=True, kw_only=True)
class ResumableOptions(RequestLimits):
    """How a command that saves its replies in a checkpoint is tried out, stopped and resumed."""

    resume: bool = option(
        "Continue from the checkpoint, without requesting its replies again.", False, purpose="resume"
    )
    checkpoint: Path | None = option(
        "The file in which replies are saved; by default, OUTPUT.checkpoint.jsonl.", None, role="state"
    )
    stop_file: Path | None = option(
        "Stop when this file appears; by default, OUTPUT.stop.", None, role="state"
    )
    trial: int | None = option(
        "Show this many rows and write no output. Resuming afterwards reuses their replies.",
        None,
        minimum=1,
        purpose="trial",
    )
    plan_only: bool = option(
        "Estimate the number of requests, without sending any.", False, purpose="dry_run"
    )
