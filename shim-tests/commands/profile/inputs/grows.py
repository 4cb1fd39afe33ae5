"""Each byte of input adds about 30 MB of small objects, which never reach malloc."""

import os
import sys

KEPT = []


def remember():
    KEPT.append([bytes(200) for _ in range(125_000)])


print(os.getpid(), flush=True)
while sys.stdin.read(1):
    remember()
    print("done", flush=True)
