"""Sharing a batch among threads. Kernels release the GIL, so threads run them in parallel."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from armsim.checks import whole
from armsim.kernels.lanes import new_scratch

_THREAD = threading.local()


@functools.cache
def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(32, available_cores()), "armsim")


def thread_scratch(rows: int) -> np.ndarray:
    """At least so many rows of scratch for one call of a kernel. Each thread keeps its own, to save time."""
    scratch = getattr(_THREAD, "scratch", None)
    if scratch is None or len(scratch) < rows:
        scratch = _THREAD.scratch = new_scratch(rows)
    return scratch


def run_in_chunks(
    work: Callable[[int, int], object], size: int, chunk: int, workers: int | None = None
) -> None:
    """Call `work(first, count)` over `range(size)`, on up to `workers` threads (default: every core)."""
    if workers is not None:
        whole("workers", workers)
    if size <= chunk:
        work(0, size)
        return
    workers = workers or available_cores()
    firsts, stopped = iter(range(0, size, chunk)), threading.Event()

    def drain() -> None:
        try:
            for first in firsts:
                if stopped.is_set():
                    break
                work(first, min(chunk, size - first))
        except BaseException:
            stopped.set()
            raise

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(workers, -(-size // chunk)) - 1)]
    try:
        drain()
    finally:
        # A helper that has not started is not needed, and waiting for it could deadlock nested calls.
        running = [helper for helper in helpers if not helper.cancel()]
        for helper in running:
            helper.result()
