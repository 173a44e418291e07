"""Lets earlier work be shown again from its caches, with no model loaded and no request paid for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from soup_tui.engine.core.errors import SoupError

_IS_CACHE_ONLY = ContextVar("is_cache_only", default=False)


class NotCachedError(SoupError):
    """An answer is needed that only a model can give."""


@contextmanager
def cache_only() -> Iterator[None]:
    """Inside this, an answer that is not cached raises NotCachedError."""
    token = _IS_CACHE_ONLY.set(True)
    try:
        yield
    finally:
        _IS_CACHE_ONLY.reset(token)


def is_cache_only() -> bool:
    return _IS_CACHE_ONLY.get()
