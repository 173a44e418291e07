"""Works out where requests go and with which key, from options, saved providers and the environment.

This is the one place where a saved provider's name is resolved.
"""

import os
import re
from dataclasses import dataclass, replace

from soup_tui.engine.core.options import narrowed
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.model_options import ProviderOptions
from soup_tui.engine.inference.providers import Provider, provider_named
from soup_tui.engine.inference.saved_providers import SavedProvider, find_saved
from soup_tui.engine.runtime.addresses import host_of, is_same_origin, parse_url

KEY_VARIABLE = "SOUP_TUI_API_KEY"
URL_SUBJECT = "The server's address"
_AZURE_HOST = re.compile(r"\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)$")


@dataclass(frozen=True, kw_only=True)
class Destination:
    """The server that some options choose. Nothing has been contacted, and the URL is not yet checked."""

    provider: Provider
    # The options, with a saved provider's values in place of its name.
    options: ProviderOptions
    url: str
    # The environment variables that may hold this server's key, in order of priority.
    key_variables: tuple[str, ...]
    # The variable that was saved for this server, which is then the only one.
    saved_key_variable: str | None = None
    # What to tell the user if the server wants a key and there is none.
    key_advice: str

    @property
    def key(self) -> str:
        return (self.options.api_key or "").strip() or _from_environment(*self.key_variables)


def destination_of(options: ProviderOptions, default: str = "ollama") -> Destination:
    """Resolve some options. `default` is the provider to use if they name none."""
    name = options.provider
    saved = find_saved(name) if name else None
    if saved:
        options = _with_saved_values(options, saved)
    provider = _choose_provider(options, default)
    url = options.base_url or _from_environment(*provider.url_variables) or provider.default_url
    destination = Destination(
        provider=provider,
        options=options,
        url=provider.normalize_url(url.rstrip("/")) if url else "",
        key_variables=(*provider.key_variables, KEY_VARIABLE),
        key_advice=_key_advice(provider),
    )
    if not saved or not saved.key_variable:
        return destination

    variable = saved.key_variable
    if is_same_origin(url, saved.key_url, URL_SUBJECT):
        advice = f"Set {variable}, which holds the key of {name}."
        return replace(destination, key_variables=(variable,), saved_key_variable=variable, key_advice=advice)
    # The provider's usual variables are withheld too, since they often hold the same key.
    others = () if variable == KEY_VARIABLE else (KEY_VARIABLE,)
    advice = (
        f"{variable} is sent only to {host_of(saved.key_url)}, for which {name} was saved. "
        f"Give this server's key with {' or '.join([option_name('api_key'), *others])}."
    )
    return replace(destination, key_variables=others, key_advice=advice)


def _key_advice(provider: Provider) -> str:
    if provider.needs_key:
        local = option_name("provider", "local")
        return f"Set {provider.key_variables[0]}, or use {local}, which needs no account."
    return f"Set {KEY_VARIABLE}, or give {option_name('api_key')}."


def _with_saved_values(options: ProviderOptions, saved: SavedProvider) -> ProviderOptions:
    # A variable such as OPENAI_BASE_URL must not redirect a provider that has a key of its own.
    saved_url = saved.key_url if saved.key_variable else saved.base_url
    return replace(
        narrowed(options, ProviderOptions),
        provider=saved.provider,
        model=options.model or saved.model,
        base_url=options.base_url or saved_url,
        api_version=options.api_version or saved.api_version,
    )


def _from_environment(*names: str) -> str:
    """The value of the first of these environment variables that is set and not blank."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            return value
    return ""


def _choose_provider(options: ProviderOptions, default: str) -> Provider:
    """The provider that the options name, or else the one that the base URL or the environment implies."""
    if options.provider:
        return provider_named(options.provider)

    defaults_to_openai = default == "openai"
    url = options.base_url
    if not url and defaults_to_openai:
        url = _from_environment("OPENAI_BASE_URL")
    if url:
        host = parse_url(url, URL_SUBJECT).hostname or ""
        if host == "api.openai.com":
            return provider_named("openai")
        if _AZURE_HOST.search(host):
            return provider_named("azure")
    if defaults_to_openai and not options.base_url and _from_environment("AZURE_OPENAI_ENDPOINT"):
        return provider_named("azure")
    if not url:
        return provider_named(default)

    server = replace(provider_named("server"), default_url=url)
    if not defaults_to_openai:
        return server
    # As with OpenAI's own library, a URL with no provider stands in for OpenAI, and gets its key.
    openai = provider_named("openai")
    return replace(server, key_variables=openai.key_variables, concurrency=openai.concurrency)
