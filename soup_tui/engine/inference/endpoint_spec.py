"""Reads one string that names a served model: PROVIDER://MODEL, or a server's URL followed by /MODEL.

The URL may name its provider too, as in ollama+http://host:11500/MODEL. A saved provider's name can stand
for PROVIDER, or alone.
"""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from soup_tui.engine.inference.model_options import ProviderOptions
from soup_tui.engine.inference.saved_providers import is_saved
from soup_tui.engine.runtime.addresses import parse_url

_SCHEME = re.compile(r"[A-Za-z][\w+.-]*://")
_URL_SCHEMES = ("http", "https")


def is_endpoint(spec: str) -> bool:
    """Whether a name has the form of an endpoint, or is a saved provider's."""
    return bool(_SCHEME.match(spec)) or is_saved(spec)


def endpoint_options(spec: str, given: ProviderOptions | None = None) -> ProviderOptions:
    """The provider, model and base URL that an endpoint names. `given` has any that were named apart."""
    given = given or ProviderOptions()
    scheme, _, rest = spec.partition("://")
    provider, _, url_scheme = scheme.rpartition("+")
    if provider and url_scheme.lower() in _URL_SCHEMES:
        return endpoint_options(f"{url_scheme}://{rest}", replace(given, provider=provider))
    if scheme.lower() not in _URL_SCHEMES:
        return ProviderOptions(provider=scheme, model=rest or given.model, base_url=given.base_url)
    if parse_url(spec, "The server's address").query or given.model:
        # The client refuses a query, which may hold a secret and so must not become part of a name.
        return ProviderOptions(provider=given.provider, model=given.model, base_url=spec.rstrip("/"))
    url, model = _split_model_from_url(spec)
    return ProviderOptions(provider=given.provider, model=model, base_url=url)


def _split_model_from_url(url: str) -> tuple[str, str | None]:
    """A base URL and a model's name, which is the path after /v1, or the whole path if there is no /v1."""
    model_path = urlsplit(url).path.rstrip("/")
    if re.search("/v1(/|$)", model_path):
        model_path = model_path.partition("/v1")[2]
    return url.rstrip("/").removesuffix(model_path), model_path[1:] or None
