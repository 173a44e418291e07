"""Helicone's requests, whose bodies are in their provider's own format."""

import re
from collections.abc import Iterator
from typing import Any

from soup_tui.engine.traces.events import FAILED, NOT_CHAT, Call, Entry, is_failure, parsed
from soup_tui.engine.traces.sources import TraceSource

_OTHER_ROUTES = re.compile(r"/(?:embeddings|images|audio|moderations|rerank)\b|[eE]mbedContent")


def _body(entry: Entry, side: str) -> Any:
    body = entry(f"{side}body") or entry.inner(side)("body") or entry(side)
    # Some of its CSV files double the quotes twice.
    return parsed(body.replace('""', '"') if isinstance(body, str) and body.startswith('{""') else body)


def _read(entry: Entry) -> Iterator[Call]:
    properties, rating = entry.inner("properties", "requestproperties"), entry("feedbackrating")
    is_other = _OTHER_ROUTES.search(str(entry("requestpath", "targeturl")))
    status = entry("responsestatus") or entry.inner("response")("status")
    yield Call(
        id=entry("requestid", "id", "responseid"),
        input=_body(entry, "request"),
        output=_body(entry, "response"),
        skip=NOT_CHAT if is_other else FAILED if is_failure(status) else "",
        is_typed=False,
        model=entry("responsemodel", "model", "requestmodel"),
        time=entry("requestcreatedat"),
        session=properties("heliconesessionid", "sessionid"),
        user=entry("requestuserid"),
        feedback=entry.inner("scores").record | ({} if rating is None else {"feedback_rating": rating}),
        metadata=properties.record,
    )


HELICONE = TraceSource(
    "helicone",
    lambda entry: entry.has("requestbody", "requestcreatedat") or entry.inner("request").has("body"),
    _read,
)
