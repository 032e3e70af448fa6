"""What the functions that train models have in common."""

import contextlib
import inspect
import random
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_curriculum.recording import distribution

BuildModel = Callable[..., keras.Model]

_HIGHER = ("acc", "auc", "precision", "recall", "f1", "fbeta", "iou", "r2", "cosine", "correlation")
_LOWER = ("loss", "error", "mse", "mae", "mape", "msle", "entropy", "hinge", "diverg", "perplexity")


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


def higher_is_better(metric: str) -> bool:
    name = metric.lower()
    for words, answer in ((("loss",), False), (_HIGHER, True), (_LOWER, False)):
        if any(word in name for word in words):
            return answer
    raise ValueError(
        f"Cannot tell whether a higher {metric!r} is better. Put a word such as 'accuracy' or "
        "'error' in the metric's name, or choose another `metric`."
    )
