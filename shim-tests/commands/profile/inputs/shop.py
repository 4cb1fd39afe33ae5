"""A web application with no leak. Each worker holds a table of its own."""

import time

# Far more than Python's libraries, whose part in the PSS depends on what else is running.
TABLE = b"t" * 100_000_000


def application(_environment, start):
    time.sleep(0.05)  # A worker must outlive the interval between readings of its memory.
    start("200 OK", [])
    return [TABLE[:20_000]]
