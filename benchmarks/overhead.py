"""What recording and selecting cost: arms take turns by epoch, and the median ratio is quoted."""

import argparse
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.stats.mstats import median_cihs

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload, untuned

Arm = Callable[[], float]


def timed_epochs(fit: Callable[[keras.callbacks.Callback], Any]) -> Arm:
    """Each call runs one more epoch of a single `fit`, which waits in a thread meanwhile."""
    go: queue.Queue[None] = queue.Queue()
    done: queue.Queue[Any] = queue.Queue()
    started = []

    def wait(epoch: int, logs: Any) -> None:
        done.put(time.perf_counter() - started[-1] if started else 0.0)
        go.get()
        started.append(time.perf_counter())

    def run() -> None:
        try:
            fit(keras.callbacks.LambdaCallback(on_epoch_begin=wait))
        except Exception as error:
            done.put(error)

    def result() -> float:
        if isinstance(outcome := done.get(), Exception):
            raise outcome
        return outcome

    def next_epoch() -> float:
        go.put(None)
        return result()

    threading.Thread(target=run, daemon=True).start()
    result()
    return next_epoch


def plain(workload: Workload, *inputs: Any, after: Any = None, **options: Any) -> Arm:
    model = workload.build_model(10**5)
    extra = [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: after(model))] if after else []
    return timed_epochs(
        lambda timer: model.fit(*inputs, epochs=99, verbose=0, callbacks=[timer, *extra], **options)
    )


def recorded(workload: Workload, policy: Any, batch_size: int = 0) -> Arm:
    data, model = (workload.data.x, workload.data.y), workload.build_model(10**5)
    curriculum = kc.Curriculum(
        data, batch_size or workload.batch_size, policy, batch_transform=workload.augment
    )
    options = {"epochs": 99, "shuffle": False, "verbose": 0}
    return timed_epochs(
        lambda timer: model.fit(curriculum.dataset, callbacks=[timer, curriculum], **options)
    )


def rho_floor(workload: Workload, steps: int) -> Arm:
    """Plain steps on 32 rows, and as many compiled forward passes over 320."""
    x, y = workload.data.x, workload.data.y
    batches = tf.data.Dataset.from_tensor_slices((x[: 32 * steps], y[: 32 * steps])).batch(32)
    train = plain(workload, untuned(batches.cache()), shuffle=False)
    model, candidates = workload.build_model(), tf.constant(x[:320])
    forward = tf.function(lambda batch: model(batch, training=False))

    def both() -> float:
        started = time.perf_counter()
        for _ in range(steps):
            forward(candidates)
        return time.perf_counter() - started + train()

    return both


def make_arms(options: argparse.Namespace, name: str, case: str) -> Iterator[tuple[str, Arm]]:
    workload = Workload.load(options, name, "uniform40" if case == "auto_noisy" else "clean")
    x, y = workload.data.x, workload.data.y
    if case == "rho":
        yield "base", rho_floor(workload, -(-len(y) // 320))
        yield "rho", recorded(workload, kc.policies.RhoLoss(np.zeros(len(y))), 32)
    elif case == "recording":
        yield "base", plain(workload, workload.plain_dataset(), shuffle=False)
        if not workload.augment:
            yield "arrays", plain(workload, x, y, batch_size=workload.batch_size)
        yield "recording", recorded(workload, "shuffle")

        def predict(model: keras.Model) -> None:
            model.predict(x, workload.batch_size, verbose=0)

        yield "predict", plain(workload, workload.plain_dataset(), after=predict, shuffle=False)
    else:
        yield "base", recorded(workload, "shuffle")
        yield "auto", recorded(workload, "auto")


def measure(options: argparse.Namespace, backend: str, name: str, case: str) -> cells.Cell:
    arms = dict(make_arms(options, name, case))
    seconds: dict[str, Any] = {arm: [] for arm in arms}
    warmup = 3 if "auto" in case else 1
    for turn in range(warmup + options.rounds):
        for arm in list(arms)[:: 1 if turn % 2 else -1]:
            seconds[arm].append(arms[arm]())
    return {"seconds": {arm: values[warmup:] for arm, values in seconds.items()}}


def ratios(seconds: dict[str, list[float]], **cell: str) -> Iterator[cells.Cell]:
    """Each arm against each plain one: the median ratio of the rounds, with its 95% interval."""
    bases = [arm for arm in seconds if arm in ("base", "arrays")]
    for base, arm in itertools.product(bases, [arm for arm in seconds if arm not in bases]):
        by_round = np.divide(seconds[arm], seconds[base])
        low, high = median_cihs(by_round)
        against = {"against": base, "its_seconds": np.median(seconds[base])}
        yield {
            **cell,
            "arm": arm,
            **against,
            "ratio": np.median(by_round),
            "low": low,
            "high": high,
        }


def main() -> None:
    parser = cells.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    options, backend = parser.parse_args(), keras.backend.backend()
    grid = cells.grid(backend=[backend], name=["fashion"], case=["recording"])
    if backend == "tensorflow":
        grid += cells.grid(backend=[backend], name=["fashion"], case=["rho", "auto", "auto_noisy"])
        grid += cells.grid(backend=[backend], name=["cifar"], case=["recording"])
    results = cells.run_cells("overhead", grid, measure, options)
    rows = [row for cell in results.to_dict("records") for row in ratios(**cell)]
    cells.show(pd.DataFrame(rows).set_index("backend").round(3))


if __name__ == "__main__":
    main()
