"""`providers`: lists, saves and removes the LLM providers that other commands pick by name."""

import os
from dataclasses import dataclass, field
from typing import Literal

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import config_file
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import given_among, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import is_command_line, option_name
from soup_tui.engine.inference.destination import destination_of
from soup_tui.engine.inference.model_options import ProviderOptions
from soup_tui.engine.inference.providers import all_providers
from soup_tui.engine.inference.saved_providers import (
    SavedProvider,
    find_saved,
    is_saved,
    remove_provider,
    save_provider,
    saved_names,
)


@dataclass(frozen=True, kw_only=True)
class _Action:
    action: Literal["list", "add", "remove"] = option("What to do.", "list", positional=True)
    name: str | None = option("The name to add or remove, such as teacher.", None, positional=True)


@dataclass(frozen=True, kw_only=True)
class _Settings:
    provider: str | None = option(
        "openai, azure, anthropic, ollama, llamacpp, vllm, server or local; or a saved one to start from.",
        None,
    )
    model: str | None = option("The model's name, or the Azure deployment's.", None, short="-m")
    base_url: str | None = option("The server's base URL.", None, aliases=("--api-base", "--endpoint"))
    key_variable: str | None = option(
        "The name of the environment variable that holds the API key. The key itself is never saved.",
        None,
        aliases=("--api-key-env",),
    )
    api_version: str | None = option("The API version, for Azure or Anthropic.", None)
    force: bool = option("Replace a provider that has this name.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class ProvidersOptions(_Settings, _Action):
    def __post_init__(self) -> None:
        if self.action != "list" and not self.name:
            raise InputError(f"Give the name of the provider to {self.action}.")
        settings = given_among(self, _Settings)
        if settings and self.action != "add":
            raise InputError(f"{option_name(settings[0])} applies only to the action add.")
        if self.action == "add" and not (self.provider or self.base_url):
            raise InputError(
                f"Say what to save, with {option_name('provider')} or {option_name('base_url')}."
            )


@dataclass(frozen=True, kw_only=True)
class ProvidersResult(Result):
    """`providers` has each one's name and settings, and `key_is_set`. It never has a key."""

    providers: list[Record] = field(repr=False)
    config: str = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {"providers": self.providers, "config": self.config}


def _to_save(options: ProvidersOptions) -> SavedProvider:
    variable = options.key_variable
    if variable and variable not in os.environ and variable in os.environ.values():
        raise InputError(f"Give {option_name('key_variable')} the variable's name, without a $.")
    chosen = ProviderOptions(
        provider=options.provider,
        model=options.model,
        base_url=options.base_url,
        api_version=options.api_version,
    )
    destination = destination_of(chosen)
    variable = variable or destination.saved_key_variable
    # A key is saved for one server, so that server is written down even if it is the default.
    url = destination.options.base_url or (destination.url if variable else None)
    return SavedProvider(
        destination.provider.name, destination.options.model, url, variable, destination.options.api_version
    )


def _describe(name: str) -> Record:
    saved = find_saved(name)
    assert saved
    key = destination_of(ProviderOptions(provider=name)).key
    return {"name": name, **saved._asdict(), "key_is_set": bool(key)}


def _lines(described: list[Record]) -> str:
    width = max(len(each["name"]) for each in described)
    lines = []
    for each in described:
        facts = [each["provider"], each["model"], each["base_url"], each["api_version"]]
        if each["key_variable"]:
            facts.append(f"key in {each['key_variable']}{'' if each['key_is_set'] else ' (not set)'}")
        elif each["key_is_set"]:
            variables = destination_of(ProviderOptions(provider=each["name"])).key_variables
            facts.append(f"key in {next(name for name in variables if os.environ.get(name))}")
        lines.append(f"{each['name']:<{width}}  {' · '.join(filter(None, facts))}")
    return "\n".join(lines)


def _result(names: list[str], summary: str) -> ProvidersResult:
    described = []
    findings = []
    for name in names:
        try:
            described.append(_describe(name))
        except InputError as error:
            findings.append(Finding("invalid_provider", Severity.MAJOR, str(error)))
    return ProvidersResult(
        rows=len(described),
        summary=summary,
        findings=findings,
        exhibits=[_lines(described)] if described else [],
        passed=not findings,
        providers=described,
        config=str(config_file()),
    )


def _list(name: str | None) -> ProvidersResult:
    names = saved_names()
    if name and not find_saved(name):
        raise InputError(f"{name} is built in, so nothing is saved for it.")
    if names:
        summary = f"{config_file()} has {count(len(names), 'saved provider')}."
        return _result([name] if name else names, summary)
    example = "engine.providers('add', 'teacher', provider='ollama', model='qwen2.5')"
    if is_command_line():
        example = "soup-tui providers add teacher --provider ollama -m qwen2.5"
    built_in = ", ".join(all_providers())
    return _result([], f"No provider is saved. The built-in ones are {built_in}. To save one:\n{example}")


@Operation
def providers(options: ProvidersOptions, progress: Progress) -> ProvidersResult:
    """A saved name works wherever a provider, a judge or an endpoint is asked for, and other options override
    its values. Its key stays in the environment, and is sent only to the server that it was saved for.
    """
    if options.action == "list":
        return _list(options.name)
    name = options.name
    assert name
    if options.action == "remove":
        remove_provider(name)
        return _result([], f"Removed {name} from {config_file()}.")
    if is_saved(name) and not options.force:
        raise InputError(f"{name} is saved already. Replace it with {option_name('force', True)}.")
    save_provider(name, _to_save(options))
    return _result([name], f"Saved {name} in {config_file()}. Use it with {option_name('provider', name)}.")
