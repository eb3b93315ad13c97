"""How a process computes on its cores.

PyTorch's own threads split a sum differently for each thread count, which changes its last bits. So PyTorch
gets one thread, and ours share out fixed pieces of work: a run gives the same numbers alone, in a sweep
and on any number of cores.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_helpers: tuple[ThreadPoolExecutor, int] | None = None


def usable_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def computing_on(threads: int, torch_threads: int = 1) -> Iterator[None]:
    """Within this block, share out work among so many `threads`, and give PyTorch `torch_threads`."""
    global _helpers
    _keep_freed_memory()
    before = _helpers, torch.get_num_threads()
    _prepare_thread(torch_threads)
    try:
        with ThreadPoolExecutor(max(threads - 1, 1), initializer=_prepare_thread, initargs=(1,)) as pool:
            _helpers = pool, threads - 1
            yield
    finally:
        _helpers = before[0]
        torch.set_num_threads(before[1])
        torch.set_flush_denormal(before[0] is not None)


def _prepare_thread(torch_threads: int) -> None:
    torch.set_num_threads(torch_threads)
    # Late in training, saturated pixels and dead units make denormal numbers, which are far slower.
    torch.set_flush_denormal(True)


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each of the `items`, in order. Whichever thread is free takes the next."""
    if not (_helpers and _helpers[1]):
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        while True:
            try:
                index, item = waiting.pop()
            except IndexError:
                return
            results[index] = function(item)

    pool, count = _helpers
    helping = [pool.submit(work) for _ in range(min(count, len(items) - 1))]
    work()
    for helper in helping:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's buffers to the kernel, only to fault them in again."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(arena_max, 1)
