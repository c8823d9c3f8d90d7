"""A chat API on loopback. It replays recorded answers, and fails in the ways that the APIs' documentation lists."""

import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, HANG_UP = "hang", "hang up"


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    return 200, {"object": "chat.completion", "choices": [choice | {"finish_reason": finish_reason}]}, {}


def error(status, message, kind="invalid_request_error", *, code=None, param=None, headers=None):
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}, headers or {}


RATE_LIMIT = error(429, "Rate limit reached", "rate_limit_error", headers={"retry-after-ms": "1"})
NO_QUOTA = error(429, "You exceeded your current quota", "insufficient_quota", code="insufficient_quota")
TOO_LONG = error(400, "The context is too long", code="context_length_exceeded", param="messages")
OVERLOADED = error(503, "The server is overloaded", "server_error", headers={"retry-after-ms": "1"})


class ChatServer(ThreadingHTTPServer):
    """`answers` maps a text to its label. The replies in `script` come first, one a call, and then `always`, if set.

    While `open` is cleared, calls wait.
    """

    request_queue_size = 64

    def __init__(self, answers=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.script, self.always = dict(answers), deque(), None
        self.calls, self.headers, self.at_once, self.most_at_once = [], [], 0, 0
        self.lock, self.open, self.closing = threading.Lock(), threading.Event(), threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return [call["messages"][-1]["content"] for call in self.calls]

    def reply(self, call, headers):
        with self.lock:
            self.calls.append(call)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
            planned = self.script.popleft() if self.script else self.always
        self.open.wait()
        with self.lock:
            self.at_once -= 1
        return planned or completion(json.dumps({"label": self.answers.get(call["messages"][-1]["content"], "none")}))

    def __exit__(self, *raised):
        self.open.set()
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_chat = self.path == "/v1/chat/completions"
        reply = self.server.reply(call, self.headers) if is_chat else error(404, "File Not Found")
        if reply == HANG:
            self.server.closing.wait()
        if reply in (HANG, HANG_UP):
            return
        status, body, headers = reply
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in ({"content-type": "application/json", "content-length": len(content)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
