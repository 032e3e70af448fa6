"""The package's exceptions, and argument checks that word their errors as Keras does."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np


class RecordingError(ValueError):
    """This setup cannot be recorded truthfully."""


class StorageError(ValueError):
    """A record cannot be read or written. What is on disk was left as it is."""


class CurriculumWarning(UserWarning):
    """Training goes on, but perhaps not as intended."""


def warn(message: str) -> None:
    warnings.warn(message, CurriculumWarning, stacklevel=3)


def missing_tensorflow(what: str) -> ImportError:
    return ImportError(
        f"{what} needs TensorFlow, on every backend. Install `tensorflow`, `tensorflow-cpu` "
        "or `tensorflow[and-cuda]`."
    )


@contextlib.contextmanager
def needing_tensorflow(what: str) -> Iterator[None]:
    """Gives one clear message if an import inside the block does not find TensorFlow."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] != "tensorflow":
            raise
        raise missing_tensorflow(what) from None


def check_share(name: str, value: Any, *, allow_zero: bool = False) -> float:
    if isinstance(value, Real) and 0 <= float(value) <= 1 and (allow_zero or value != 0):
        return float(value)
    percent = value if isinstance(value, Real) and 1 < float(value) <= 100 else 10
    raise ValueError(
        f"`{name}` must be in {'[' if allow_zero else '('}0, 1]; for {percent}% pass "
        f"{float(percent) / 100:g}. Received: {name}={value!r}"
    )


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, Integral) and int(value) >= minimum:
        return int(value)
    raise ValueError(
        f"`{name}` must be an integer of at least {minimum}. Received: {name}={value!r}"
    )


def check_batch_size(value: Any) -> int:
    if hasattr(value, "__len__") and not isinstance(value, str):
        raise ValueError(
            "Pass the inputs and labels as one tuple, and then the batch size, as in "
            f"`Curriculum((x, y), 32)`. Received: a {type(value).__name__} as `batch_size`"
        )
    return check_count("batch_size", value)


def check_labels(labels: np.ndarray, num_classes: int) -> None:
    """Refuses class numbers that the model has no output for. Negative ones mean no label."""
    beyond = np.nonzero(labels >= num_classes)
    if len(beyond[0]):
        raise RecordingError(
            f"The data has the label {labels[beyond][0]:g}, but the model's {num_classes} outputs "
            f"stand for the labels 0 to {num_classes - 1}. Number the classes from 0, give the "
            "last layer more units, or name a void label as the loss's `ignore_class`."
        )


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"`{name}` must be one of {list(choices)}. Received: {name}={value!r}")
