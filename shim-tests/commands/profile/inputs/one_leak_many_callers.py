"""Each line of input is a round of requests. Thirty routes share one leak, too small to show in any one."""

import os
import sys

CATALOG = {number: f"product {number} " * 20 for number in range(150_000)}
SEEN = []


def audit():
    SEEN.append(bytearray(2000))


ROUTES = [eval(compile("\n" * line + "lambda: audit()", "routes.py", "eval")) for line in range(30)]
print(os.getpid(), flush=True)
while sys.stdin.read(1):
    for route in ROUTES * 100:
        route()
    print("done", flush=True)
