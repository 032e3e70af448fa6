"""Arithmetic on millions of rows, in pieces that stay in the processor's cache."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_ROWS, _MOST_THREADS = 2**16, 8


def in_chunks(work: Callable[[slice], None], size: int) -> None:
    """Calls `work` on each piece of `size` rows, from several threads if there are several."""
    pieces = [slice(start, start + _ROWS) for start in range(0, size, _ROWS)]
    if len(pieces) <= 1:
        return work(slice(None))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        list(pool.map(work, pieces))
