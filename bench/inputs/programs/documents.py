"""A threaded HTTP service that renders documents and caches them. Usage: documents.py SOCKET

GET /documents/N  a document of 1 to 100 kB, from the cache if it is there
GET /report       a summary of the newest cached documents, which it parses again
GET /evict        drops all but the most recently used tenth of the cache
GET /health       nothing
"""

import json
import random
import sys
import threading
from collections import OrderedDict
from http.server import BaseHTTPRequestHandler
from itertools import islice
from socketserver import ThreadingUnixStreamServer

cache: OrderedDict[str, bytes] = OrderedDict()
cache_lock = threading.Lock()


def render(name: str) -> bytes:
    chance = random.Random(name)
    count = min(100, 1 + int(chance.lognormvariate(2, 0.9)))
    sections = [{"number": n, "text": f"{name} " * chance.randint(10, 110)} for n in range(count)]
    return json.dumps({"name": name, "sections": sections}).encode()


def document(name: str) -> bytes:
    with cache_lock:
        if name in cache:
            cache.move_to_end(name)
            return cache[name]
    body = render(name)
    with cache_lock:
        return cache.setdefault(name, body)


def report() -> bytes:
    with cache_lock:
        newest = list(islice(reversed(cache.values()), 300))
    parsed = [json.loads(body) for body in newest]
    return json.dumps({it["name"]: len(it["sections"]) for it in parsed}).encode()


def evict() -> bytes:
    with cache_lock:
        for _ in range(len(cache) * 9 // 10):
            cache.popitem(last=False)
    return b""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        action = {"/report": report, "/evict": evict, "/health": bytes}.get(self.path)
        body = action() if action else document(self.path)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128


Server(sys.argv[1], Handler).serve_forever()
