"""Providers that the user has saved under a name in the config file. docs/formats.md describes them."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.files import config_file
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.user_config import VERSION, read_config
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.inference.providers import all_providers, provider_named
from soup_tui.engine.runtime import lock
from soup_tui.engine.runtime.addresses import check_encrypted, parse_url

_SECTION = "providers"
# A name must also work as the scheme of NAME://MODEL.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
_URL_SCHEMES = ("http", "https")
# Stricter than the shell's rule, so that a key which is pasted in place of its variable is not saved.
_VARIABLE_NAME = re.compile(r"(?![A-Z0-9]{20})[A-Z_][A-Z0-9_]{0,79}")


class SavedProvider(NamedTuple):
    """What a name stands for. `provider` is a built-in one, and `key_variable` names where the key is."""

    provider: str
    model: str | None = None
    base_url: str | None = None
    key_variable: str | None = None
    api_version: str | None = None

    @property
    def key_url(self) -> str:
        """The URL of the only server that gets the key in `key_variable`."""
        return self.base_url or provider_named(self.provider).default_url

    def given(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value}

    def check(self) -> None:
        """Raise InputError if it could never be used. No message repeats a value that may be a secret."""
        provider = provider_named(self.provider)
        if provider.is_local and (self.base_url or self.key_variable):
            raise InputError("A local model has no base URL and no key variable.")
        if self.api_version and not provider.takes_api_version:
            raise InputError(f"{provider.name} takes no API version.")
        if self.base_url and (parse_url(self.base_url, "The base URL").query or "#" in self.base_url):
            raise InputError("The base URL cannot have a query or a fragment, which may hold a secret.")
        if not self.key_variable:
            return
        if not _VARIABLE_NAME.fullmatch(self.key_variable):
            raise InputError(
                "The key variable must be the name of an environment variable in capitals, such as "
                "TEACHER_API_KEY. The key itself is never saved."
            )
        if not self.key_url:
            raise InputError("A key variable needs the base URL of the server that the key is for.")
        check_encrypted(self.key_url, "The base URL")


def is_valid_name(text: str) -> bool:
    """Whether a text has the form of a saved provider's name."""
    return bool(_NAME.fullmatch(text))


def _check_name(name: str) -> None:
    if not is_valid_name(name):
        raise InputError("A provider's name starts with a letter, and has up to 64 letters, digits and ._-")
    if name.lower() in (*all_providers(), *_URL_SCHEMES):
        raise InputError(f"The name {name} is built in. Choose another, such as my-{name}.")


def _entries() -> dict[str, Any]:
    """The config's entries by name, not yet checked, so that a mistake in one leaves the others usable."""
    entries = read_config().get(_SECTION) or {}
    if not isinstance(entries, dict) or not all(isinstance(name, str) for name in entries):
        raise InputError(
            f"In {config_file()}, providers must map each name to its settings, "
            "as in `teacher: {provider: ollama, model: qwen2.5}`."
        )
    return entries


def _parse(name: str, entry: object) -> SavedProvider:
    try:
        _check_name(name)
        if not isinstance(entry, dict) or not entry.get("provider"):
            raise InputError("It needs a provider, as in `provider: ollama`.")
        for key, value in entry.items():
            if key == "api_key":
                raise InputError("A key is never read from this file. Name its variable with key_variable.")
            if key not in SavedProvider._fields:
                raise InputError(f"It has no setting {key}{suggestion(str(key), SavedProvider._fields)}")
            # YAML reads an API version such as 2024-10-21 as a date, which prints as it was written.
            if not isinstance(value, str | None) and key != "api_version":
                raise InputError(f"Its {key} must be text. Put it in quotes.")
        saved = SavedProvider(**{key: str(value) for key, value in entry.items() if value})
        saved.check()
    except InputError as error:
        raise InputError(f"The provider {name} in {config_file()} cannot be used. {error}") from None
    return saved


def saved_names() -> list[str]:
    return list(_entries())


def _spelling_of(name: str, entries: dict[str, Any]) -> str | None:
    """A name as the config spells it. Letter case does not matter, as with the built-in providers."""
    return next((each for each in entries if each.lower() == name.lower()), None)


def is_saved(name: str) -> bool:
    return is_valid_name(name) and _spelling_of(name, _entries()) is not None


def find_saved(name: str) -> SavedProvider | None:
    """The provider that is saved under this name, or None for a built-in one. Any other is an error."""
    is_built_in = name.lower() in all_providers()
    try:
        entries = _entries()
    except InputError:
        if is_built_in:  # It needs nothing from the config.
            return None
        raise
    if spelling := _spelling_of(name, entries):
        return _parse(spelling, entries[spelling])
    if is_built_in:
        return None
    known = [*entries, *all_providers()]
    raise InputError(
        f"There is no provider {name}. Save one with {command_name('providers')}, "
        f"or choose one of {', '.join(known)}{suggestion(name, known)}"
    )


def usable_providers() -> dict[str, SavedProvider]:
    """The saved providers that can be used, to offer as choices. Using another one reports its mistake."""
    usable = {}
    with suppress(InputError):
        for name, entry in _entries().items():
            with suppress(InputError):
                usable[name] = _parse(name, entry)
    return usable


def save_provider(name: str, saved: SavedProvider) -> None:
    """Save a provider, in place of any that has this name."""
    _check_name(name)
    saved.check()
    _write_entry(name, saved.given())


def remove_provider(name: str) -> None:
    if _spelling_of(name, _entries()) is None:
        raise InputError(f"No provider is saved as {name}{suggestion(name, saved_names())}")
    _write_entry(name, None)


def _write_entry(name: str, entry: dict[str, str] | None) -> None:
    from soup_tui.engine.core.yaml_editing import with_entry

    path = config_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    config_lock = lock.take(path.with_name(".lock"))
    if config_lock is None:
        raise InputError(f"Another command is changing {path}. Try again.")
    with config_lock:
        # Reading the entries refuses a damaged file, which must not be overwritten.
        spelling = _spelling_of(name, _entries()) or name
        try:
            text = path.read_text("utf-8-sig") if path.exists() else ""
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, and try again.") from None
        if "version" not in read_config():
            text = with_entry(text, ["version"], VERSION)
        with staged(path) as file:
            file.write(with_entry(text, [_SECTION, spelling], entry).encode())
