"""Exports of a service's calls, week after week, in the shapes of several sources."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.support import write

SHAPES = ("langfuse", "langsmith", "log", "log without ids", "log without ids or times")
DOMAIN = "fernhollow.org"
CONTEXTS = 10


def email(n):
    return f"rider{n % CONTEXTS}@{DOMAIN}"


def prompt(n):
    """Every tenth call has the same prompt, and half of the prompts hold an address."""
    signature = f" Write to {email(n)}." if n % 2 else ""
    return f"My bicycle number {n % CONTEXTS} squeaks when I ride it uphill. What should I do?{signature}"


def is_bad(n):
    return bool(n // CONTEXTS % 2)


def reply(n):
    """Some bad replies are the very same text."""
    if is_bad(n):
        return "No idea." if n % 3 == 0 else f"Buy another bicycle, such as model {n}."
    return f"Oil the chain and check the pedals, as in guide {n}."


def call_id(n):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"call {n}"))


def _time(n):
    return (datetime(2026, 9, 1, tzinfo=UTC) + timedelta(hours=n)).isoformat()


def call(shape, n):
    messages = [{"role": "user", "content": prompt(n)}]
    if shape == "langfuse":
        ids = {"id": call_id(n), "traceId": f"trace-{call_id(n)}", "userId": email(n), "sessionId": f"s{n}"}
        return ids | {"type": "GENERATION", "startTime": _time(n), "input": messages, "output": reply(n)}
    if shape == "langsmith":
        return {
            "id": call_id(n),
            "run_type": "llm",
            "start_time": _time(n),
            "inputs": {"messages": messages},
            "outputs": {"generations": [[{"text": reply(n)}]]},
            "extra": {"metadata": {"user_id": email(n), "session_id": f"s{n}"}},
        }
    logged = {"prompt": prompt(n), "response": reply(n), "user": email(n), "session_id": f"s{n}"}
    if shape != "log without ids or times":
        logged["ts"] = _time(n)
    ids = {"log": call_id(n), "log with counters": n, "log with short ids": f"c{n}"}
    return logged | ({"id": ids[shape]} if shape in ids else {})


def score(shape, n, value, name="thumbs"):
    if shape == "langfuse":
        return {"dataType": "NUMERIC", "traceId": f"trace-{call_id(n)}", "name": name, "value": value}
    return {"run_id": call_id(n), "key": name, "score": value}


def export(shape, calls, thumbs=(), name="export.jsonl"):
    """Write these calls, with a thumb that fits the reply for each call in `thumbs`."""
    votes = {n: int(not is_bad(n)) for n in thumbs}
    if shape.startswith("log"):
        return write([call(shape, n) | ({"thumbs": votes[n]} if n in votes else {}) for n in calls], name)
    scores = [score(shape, n, vote) for n, vote in votes.items()]
    return write([*(call(shape, n) for n in calls), *scores], name)


def number_of(row):
    return int(row["metadata"]["session"][1:])


def with_reply(record, text):
    return record | {"messages": [*record["messages"][:-1], {"role": "assistant", "content": text}]}
