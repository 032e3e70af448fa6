"""Tells a language model from a tagger, which also gives a class for each step."""

from collections.abc import Iterator

import numpy as np

from keras_curriculum.tasks.outputs import OutputFacts

_MAX_TAGS = 512  # Beyond that the classes are a vocabulary.
_LEAST_VOCABULARY = 10  # A smaller one may equal the number of tags by chance.


def generates_text(output: OutputFacts) -> bool:
    shape = output.shape
    if not (output.has_classes and len(shape) == 2 and shape[0] == output.target_shape[0]):
        return False
    inputs, targets = (list(_tokens(part, shape[1])) for part in (output.inputs, output.targets))
    is_embedded = shape[1] in output.embedding_sizes and shape[1] >= _LEAST_VOCABULARY
    return (
        shape[1] > _MAX_TAGS
        or (is_embedded and bool(inputs) and max(x.max() for x in inputs) < shape[1])
        or any(shift_between(x, y) is not None for x in inputs for y in targets)
    )


def _tokens(arrays: list[np.ndarray], vocabulary: int) -> Iterator[np.ndarray]:
    """Those that may hold token numbers or one-hot rows, shaped (examples, steps)."""
    for array in (a for a in arrays if a.dtype.kind in "biuf" and not (a % 1).any()):
        if array.ndim == 3 and array.shape[-1] in (1, vocabulary):
            yield array[..., 0] if array.shape[-1] == 1 else array.argmax(axis=-1)
        elif array.ndim == 2:
            yield array


def shift_between(x: np.ndarray, y: np.ndarray) -> int | None:
    """1 if the targets are the next inputs, and 0 if they are the same ones.

    A masked prompt or padding has negative targets, or the commonest.
    """
    if x.shape != y.shape or not y.size:
        return None
    values, counts = np.unique(y, return_counts=True)
    for shift in (1, 0):
        later, given = x[:, shift:], y[:, : y.shape[1] - shift]
        is_token = (given >= 0) & (given != values[counts.argmax()])
        if len(np.unique(given[is_token])) > 1 and np.mean((later == given)[is_token]) > 0.9:
            return shift
    return None
