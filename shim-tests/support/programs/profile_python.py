"""Allocates from known lines, each of which a comment names. Takes the path of a C library."""

import _thread
import ctypes
import os
import sys

kept = []
library = ctypes.CDLL(sys.argv[1])
COUNT = 10_000
# Python allocates records for new arenas, so a few survivors hold enough of those from the start.
arena_pins = [b"x" * (470 + index % 1) for index in range(7000)][::200]


def small_objects():
    objects = [None] * COUNT
    for index in range(COUNT):
        objects[index] = b"x" * (67 + index % 1)  # small
    kept.append(objects)


def temporaries(size):
    for _ in range(COUNT):
        b"x" * size  # temporary


def resized():
    for _ in range(100):
        buffer = bytearray()
        for _ in range(100):
            buffer += b"0123456789"  # resized
        del buffer[10:]


def large(size):
    kept.append(b"x" * size)  # large


def größe_计算(size):
    kept.append(b"x" * size)  # wide


def generator(size):
    yield None
    yield b"x" * size  # generator


class Pause:
    def __await__(self):
        yield


async def coroutine(size):
    await Pause()
    kept.append(b"x" * size)  # coroutine


def in_thread(size, done):
    kept.append(b"x" * size)  # thread
    done.release()


def in_child(size):
    objects = [None] * COUNT
    for index in range(COUNT):
        objects[index] = b"x" * size  # child
    os._exit(0)


def called_back():
    library.without_gil()  # inner


def through_c():
    library.call_back(ctypes.CFUNCTYPE(None)(called_back))  # outer


def recurse(depth):
    return next(map(recurse, [depth - 1])) if depth else b"x" * (depth + 700_000)  # deep


def generated():
    """Each function is freed before the next is compiled, which may take its address."""
    for number in range(1, 21):
        source = "\n" * (100 * number) + f"def made_{number}(size): return b'x' * size"
        names = {}
        exec(compile(source, "made-\N{SNAKE}.py", "exec"), names)  # noqa: S102
        names.pop(f"made_{number}")(100_000)


def exercise():
    small_objects()  # exercise
    temporaries(67)
    resized()
    large(1_000_000)
    größe_计算(1_000_000)
    kept.extend(generator(1_000_000))
    list(coroutine(1_000_000).__await__())
    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(in_thread, (1_000_000, done))
    done.acquire()
    through_c()
    recurse(100)
    generated()
    if os.fork() == 0:
        in_child(67)
    os.wait()


exercise()  # module
