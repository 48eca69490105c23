"""An OpenAI-compatible server on loopback, whose answers and faults a test decides."""

import json
import math
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class CutConnection(Exception):
    """Raise it to close the connection in the middle of an answer."""


def completion(top=None, text=None, **more):
    """`top` maps the likeliest first tokens to their probabilities."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"} | more
    if top:
        listed = [{"token": token, "logprob": math.log(p)} for token, p in top.items()]
        best = max(listed, key=lambda one: one["logprob"])
        choice["message"]["content"] = best["token"]
        choice["logprobs"] = {"content": [best | {"top_logprobs": listed}]}
    return {"model": "stand-in", "choices": [choice]}


def yes_no(yes):
    return completion({"Yes": yes, "No": 1 - yes})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        try:
            answer = self.server.answer(body["input"] if "input" in body else _question(body), body)
        except CutConnection:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
            self.close_connection = True
            return
        status, headers, content = answer if isinstance(answer, tuple) else (200, {}, answer)
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(OSError):  # The client may have stopped waiting.
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def _question(body):
    return body["messages"][-1]["content"]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(answer):
    """`answer` gets the question, or the texts to embed, and the request's body.

    It returns the answer's content, or its status, headers and content.
    """
    server = _Server(("127.0.0.1", 0), _Handler)
    server.answer, server.requests, server.headers = answer, [], []
    server.address = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
