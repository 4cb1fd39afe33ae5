"""120 pool threads each build and drop one response, in turn, and then wait for more work."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

THREADS = 120
all_started = threading.Barrier(THREADS)
one_at_a_time = threading.Lock()


def respond(number):
    all_started.wait()
    with one_at_a_time:
        rows = [{"id": row, "text": "x" * (600 + 97 * row)} for row in range(150)]
        return number + len(json.dumps(rows).encode())


with ThreadPoolExecutor(THREADS) as pool:
    assert len(set(pool.map(respond, range(THREADS)))) == THREADS
    for name in ("status", "maps"):
        print(Path("/proc/self", name).read_text())
