"""Turns huggingface_hub's errors into messages that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from soup_tui.engine.core.errors import InputError, SoupError, first_line
from soup_tui.engine.core.text import clip
from soup_tui.engine.privacy.redaction import redacted

LOG_IN = "Run `hf auth login` or set HF_TOKEN, with a token that may write."
_MAX_DETAIL_CHARACTERS = 300


@contextmanager
def explained_errors(repo: str, host: str) -> Iterator[None]:
    try:
        yield
    except SoupError:
        raise
    except Exception as error:  # The library, its HTTP client and its uploader each have errors of their own.
        raise _explained(error, repo, host) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _explained(error: Exception, repo: str, host: str) -> SoupError:
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled

    for cause in _causes(error):
        if isinstance(cause, HFValidationError):
            return InputError(
                f"{repo} is not a name that the Hub allows. Use OWNER/NAME, of letters, digits, -, _ and ."
            )
        if isinstance(cause, OfflineModeIsEnabled):
            return InputError("Nothing can be pushed in offline mode. Unset HF_HUB_OFFLINE.")
        if isinstance(cause, httpx2.TransportError):
            return SoupError(f"The Hub at {host} cannot be reached: {first_line(cause)}. Try again later.")
        if isinstance(cause, HfHubHTTPError):
            return _refusal(cause.response.status_code, cause.server_message or str(error), repo)
    return SoupError(f"The push to {repo} failed: {_detail(str(error))}.")


def _refusal(status: int, message: str, repo: str) -> SoupError:
    if status == HTTPStatus.UNAUTHORIZED:
        return InputError(f"The Hub does not accept your token (401). {LOG_IN}")
    if status == HTTPStatus.FORBIDDEN:
        return InputError(
            f"The Hub does not let your token write to {repo} (403): {_detail(message)}. "
            "Check the owner's name, and the token's permissions."
        )
    if status == HTTPStatus.PRECONDITION_FAILED:
        return SoupError(f"{repo} changed during the upload, so nothing was committed. Push again.")
    return SoupError(f"The Hub refused the push to {repo} ({status}): {_detail(message)}.")


def _detail(message: str) -> str:
    return clip(redacted(" ".join(message.split())), _MAX_DETAIL_CHARACTERS).rstrip(".")
