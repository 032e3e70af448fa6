"""Arms take turns in one process. Each call of an arm does its work once, and gives the seconds."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import keras

Arm = Callable[[], float]
FAR_OFF_EPOCHS = 99


def whole(work: Callable[[], Any]) -> Arm:
    def timed() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return timed


def by_epoch(fit: Callable[[keras.callbacks.Callback], Any]) -> Arm:
    """Each call runs one more epoch of a single `fit`, which waits in a thread meanwhile.

    The first call includes all that `fit` does before it trains, making callbacks too.
    """
    go: queue.Queue[None] = queue.Queue()
    done: queue.Queue[Exception | None] = queue.Queue()

    def wait(epoch: int, logs: Any) -> None:
        if epoch:
            done.put(None)
            go.get()

    def run() -> None:
        go.get()
        try:
            fit(keras.callbacks.LambdaCallback(on_epoch_begin=wait))
        except Exception as error:
            done.put(error)

    def next_epoch() -> None:
        go.put(None)
        if error := done.get():
            raise error

    threading.Thread(target=run, daemon=True).start()
    return whole(next_epoch)


def plain(
    model: keras.Model, *inputs: Any, extra: Callable[[], list[Any]] = list, **options: Any
) -> Arm:
    """`fit` as users call it, with the callbacks that `extra` makes."""
    options |= {"epochs": FAR_OFF_EPOCHS, "verbose": 0}
    return by_epoch(lambda timer: model.fit(*inputs, callbacks=[timer, *extra()], **options))


def planned(model: keras.Model, make_curriculum: Callable[[], Any]) -> Arm:
    def fit(timer: keras.callbacks.Callback) -> None:
        curriculum = make_curriculum()
        options = {"epochs": FAR_OFF_EPOCHS, "shuffle": False, "verbose": 0}
        model.fit(curriculum.dataset, callbacks=[timer, curriculum], **options)

    return by_epoch(fit)
