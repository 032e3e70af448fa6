"""Keeps tf.data's autotuner from stalling an epoch.

Deleting an iterator waits for the tuner's thread, which may have missed the call to stop and sleep
on for many seconds; benchmarks/stalls.py shows it. The pipeline itself is closed before that wait.
"""

import threading
from typing import Any

import tensorflow as tf

_PATIENCE = 0.1  # In seconds. Enough to close the pipeline, and with it any file that it locks.


class IteratorKeeper:
    """Holds `fit`'s iterator until the next one comes, so that another thread can delete it."""

    def __init__(self) -> None:
        self._held: list[Any] = []

    def hold(self, batches: Any) -> None:
        if isinstance(batches, tf.data.Iterator) and not (self._held and self._held[0] is batches):
            self.release()
            self._held = [batches]

    def release(self) -> None:
        held, self._held = self._held, []
        if held:
            (deleting := threading.Thread(target=held.clear)).start()
            deleting.join(_PATIENCE)
