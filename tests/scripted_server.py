"""An OpenAI-compatible server on loopback, which does as a script says."""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from PIL import Image


class Request(NamedTuple):
    picture: Image.Image
    prompt: str
    key: str
    body: dict


def completion(content, finish="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


@contextmanager
def serving(script, models=("served",)):
    """`script(request)` gives a reply's text, a body, or a status and a body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            picture, prompt = None, body["messages"][0]["content"]
            if not isinstance(prompt, str):
                data = base64.b64decode(prompt[0]["image_url"]["url"].partition(",")[2])
                picture, prompt = Image.open(io.BytesIO(data)), prompt[1]["text"]
            key = self.headers["Authorization"].removeprefix("Bearer ")
            requests.append(request := Request(picture, prompt, key, body))
            result = script(request)
            result = completion(result) if isinstance(result, str) else result
            self.send(*result if isinstance(result, tuple) else (200, result))

        def send(self, status, body):
            with suppress(OSError):  # the client may have given up
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
