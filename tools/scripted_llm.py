"""A scripted model on loopback, which speaks the OpenAI and Anthropic protocols."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    at: float

    @property
    def text(self) -> str:
        """All that the model is told."""
        parts = [self.body.get("system") or "", *(message["content"] for message in self.body["messages"])]
        return "\n".join(part if isinstance(part, str) else "".join(p["text"] for p in part) for part in parts)

    @property
    def kind(self) -> str:
        return "curate" if "<neighbours>" in self.text else "compare" if "<rule>" in self.text else "reflect"


@dataclass(frozen=True)
class Raw:
    """A reply that is not simply the JSON asked for."""

    text: str = ""
    status: int = 200
    cut_off: bool = False
    delay: float = 0
    headers: dict[str, str] = field(default_factory=dict)


class ScriptedLlm:
    def __init__(
        self, script: Callable[[Request], Any], count_tokens: Callable[[str], int] = lambda t: len(t) // 4
    ) -> None:
        self.script, self._count = script, count_tokens
        self.requests: list[Request] = []
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                reply, body = answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                with suppress(ConnectionError):  # the caller may have timed out
                    self.send_response(reply.status)
                    for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(json.dumps(body).encode())

            def log_message(self, format: str, *args: Any) -> None:
                """Requests are kept in `requests`."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str, body: dict[str, Any]) -> tuple[Raw, dict[str, Any]]:
        self.requests.append(request := Request(body, time.monotonic()))
        scripted = self.script(request)
        reply = scripted if isinstance(scripted, Raw) else Raw(json.dumps(scripted))
        time.sleep(reply.delay)
        if reply.status != 200:
            return reply, {"error": {"type": "error", "message": reply.text}}
        read, written = self._count(request.text), self._count(reply.text)
        about = {"id": "reply", "model": body["model"]}
        if "/messages" in path:
            stop, usage = (
                "max_tokens" if reply.cut_off else "end_turn",
                {"input_tokens": read, "output_tokens": written},
            )
            content = [{"type": "text", "text": reply.text}]
            return reply, about | {
                "type": "message",
                "role": "assistant",
                "content": content,
                "stop_reason": stop,
                "usage": usage,
            }
        message = {"role": "assistant", "content": reply.text}
        choice = {"index": 0, "message": message, "finish_reason": "length" if reply.cut_off else "stop"}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return reply, about | {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}
