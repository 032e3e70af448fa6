"""What the functions that train models have in common."""

import contextlib
import copy
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_curriculum.step import distribution

BuildModel = Callable[..., keras.Model]
Callbacks = Sequence[keras.callbacks.Callback] | Callable[[], Sequence[keras.callbacks.Callback]]


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds everything for one run, and gives the caller's own generators back afterwards."""
    states = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def new_model(build_model: BuildModel, total_steps: int) -> keras.Model:
    """Calls `build_model`, with `total_steps` if it has an argument of that name."""
    if isinstance(build_model, keras.Model) or not callable(build_model):
        raise ValueError(
            "`build_model` must be a function that returns a new, compiled model on each call. "
            f"Received: {type(build_model).__name__}"
        )
    wants_steps = "total_steps" in inspect.signature(build_model).parameters
    model = build_model(total_steps=total_steps) if wants_steps else build_model()
    distribution.check_model(model)
    if not model.compiled or int(model.optimizer.iterations.numpy()):
        raise ValueError("`build_model` must return a new model on each call, compiled.")
    return model


def validation_input(data: Any, batch_size: int) -> dict[str, Any]:
    """`validation_data` as arguments for `evaluate`."""
    if isinstance(data, tuple | list):
        parts = zip(("x", "y", "sample_weight"), data, strict=False)
        return {**dict(parts), "batch_size": batch_size}
    return {"x": data}


def choose_metric(metric: str | None, known: Sequence[str]) -> str:
    """By default the first metric that is no loss."""
    name = metric or next((name for name in known if not name.endswith("loss")), "loss")
    if name.removeprefix("val_") not in known:
        raise ValueError(f"`metric` must be one of {list(known)}. Received: metric={metric!r}")
    return name.removeprefix("val_")


def fit(
    model: keras.Model,
    curriculum: Any,
    epochs: int,
    validate: Callable[[int, Any], None],
    callbacks: Callbacks,
) -> None:
    """A quiet `fit`. `validate` adds its results to the logs before the callbacks see them."""
    fresh = callbacks() if callable(callbacks) else copy.deepcopy(list(callbacks))
    ours = [keras.callbacks.LambdaCallback(on_epoch_end=validate), curriculum]
    model.fit(
        curriculum.dataset, epochs=epochs, shuffle=False, verbose=0, callbacks=[*ours, *fresh]
    )
