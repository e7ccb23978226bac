"""A mock of an OpenAI-compatible server. It names the ball that it is shown, as slowly as a test wants."""

import base64
import io
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

COLOURS = ["red", "green", "blue"]


def colour_in(url):
    """Of the middle of a picture."""
    with av.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as container:
        picture = next(container.decode(video=0)).to_ndarray(format="rgb24")
    return COLOURS[np.argmax(picture[picture.shape[0] // 2, picture.shape[1] // 2])]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        urls = [part["image_url"]["url"] for part in content if part["type"] == "image_url"]
        status, reply = self.server.answer(colour_in(urls[len(urls) // 2]))
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class CaptionServer(ThreadingHTTPServer):
    """It writes `template` with the colour, or fails with `fault` if that is set."""

    def __init__(self, stack):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.changed, self.waiting = threading.Condition(), 0
        self.reset()
        stack.enter_context(self)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        stack.callback(self.shutdown)

    def hold(self, after):
        """Gives so many more captions, and keeps the requests after them waiting."""
        with self.changed:
            self.allowed = after
            self.changed.notify_all()

    def is_holding(self):
        with self.changed:
            return self.waiting and not self.allowed

    def reset(self):
        self.template, self.fault = "a {} ball", None
        self.hold(after=math.inf)
        with self.changed:
            self.changed.wait_for(lambda: not self.waiting)

    def answer(self, colour):
        with self.changed:
            self.waiting += 1
            self.changed.wait_for(lambda: self.allowed)
            self.waiting, self.allowed = self.waiting - 1, self.allowed - 1
            self.changed.notify_all()
        if self.fault:
            return 500, {"error": {"message": self.fault}}
        return 200, {"choices": [{"message": {"content": self.template.format(colour)}}]}
