"""A server on loopback that answers as a test tells it to, and the shapes of each provider's replies."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Asked(NamedTuple):
    path: str
    headers: Any
    body: Any
    time: float

    @property
    def text(self):
        """The last message, or the raw prompt."""
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]


class Raw(NamedTuple):
    """`drip` is the pause after each byte, from the status line on."""

    status: int
    body: Any = b""
    headers: Any = ()
    drip: float = 0


def shaped(path, text, ending="stop"):
    """A reply in the form of the API at this path. `ending` is stop, length or refusal."""
    if "/v1/messages" in path:
        reason = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}[ending]
        content = [
            {"type": "thinking", "thinking": "Hm."},
            *([{"type": "text", "text": text}] if text else []),
        ]
        return {"content": content, "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}}
    if "/api/" in path:
        said = {"response": text} if "generate" in path else {"message": {"content": text, "thinking": "Hm."}}
        return said | {"done": True, "done_reason": ending, "prompt_eval_count": 10, "eval_count": 5}
    said = {"message": {"content": text}} if "/chat/" in path else {"text": text}
    choice = said | {"finish_reason": "content_filter" if ending == "refusal" else ending}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        asked = Asked(self.path, self.headers, json.loads(sent) if sent else None, time.monotonic())
        self.server.asked.append(asked)
        reply = self.server.answer(asked)
        if not isinstance(reply, Raw):
            reply = Raw(200, shaped(self.path, *(reply if isinstance(reply, tuple) else [reply])))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"content-length": len(body)} | dict(reply.headers)
        lines = [
            f"HTTP/1.1 {reply.status} X",
            *(f"{name}: {value}" for name, value in headers.items()),
            "",
            "",
        ]
        whole = "\r\n".join(lines).encode() + body
        with suppress(OSError):
            for piece in (whole[at : at + 1] for at in range(len(whole))) if reply.drip else [whole]:
                self.wfile.write(piece)
                time.sleep(reply.drip)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer` gets what was asked, and gives a Raw, or a model's text, perhaps with its ending."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.asked = answer, []
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass

    def close(self):
        self.shutdown()
        self.server_close()

    def options(self, provider="vllm", **others):
        return {"provider": provider, "base_url": self.url, "model": "teacher"} | others

    def flags(self, provider="vllm"):
        return ["--provider", provider, "--base-url", self.url, "--model", "teacher"]


def wait_for(server, requests, process):
    while len(server.asked) < requests and process.poll() is None:
        time.sleep(0.002)


def in_turn(*replies):
    """One after another, and then the last for ever."""
    waiting = list(replies)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def example_about(asked):
    return json.dumps({"instruction": asked.text, "input": "", "output": f"An answer to {asked.text}"})


def judge_rudeness(asked):
    """An answer for `data ask`, whose quote differs from the row in case and white space."""
    if "idiot" in asked.text.lower():
        return json.dumps({"reason": "It insults.", "quote": "YOU IDIOT", "answer": "yes"})
    return json.dumps({"reason": "It is polite.", "quote": "", "answer": "no"})


NUMBERED = {"system": "", "template": "Prompt {variant}", "axes": {"task": ["t"], "topic": ["u"]}}
