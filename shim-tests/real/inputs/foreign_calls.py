"""Passes blocks between libc's own functions, the global ones and Python's, in threads and forks."""
import ctypes
import hashlib
import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_size_t, c_void_p


def heap(library, allocate="malloc", resize="realloc", release="free"):
    return (
        ctypes.CFUNCTYPE(c_void_p, c_size_t)((allocate, library)),
        ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t)((resize, library)),
        ctypes.CFUNCTYPE(None, c_void_p)((release, library)),
    )


HEAPS = [
    heap(ctypes.CDLL("libc.so.6")),
    heap(ctypes.CDLL(None)),
    heap(ctypes.pythonapi, "PyMem_RawMalloc", "PyMem_RawRealloc", "PyMem_RawFree"),
]


def pass_around(size):
    digest = hashlib.sha256()
    for (allocate, _, _), (_, resize, _), (_, _, release) in itertools.product(HEAPS, repeat=3):
        block = resize(ctypes.memset(allocate(size), size % 251, size), 3 * size)
        digest.update(ctypes.string_at(block, size))
        release(block)
    return digest.hexdigest()


sizes = [7**power for power in range(1, 8)]
with ThreadPoolExecutor(3) as threads:
    print(list(threads.map(pass_around, sizes)))
with multiprocessing.get_context("fork").Pool(2) as processes:
    print(processes.map(pass_around, sizes))
