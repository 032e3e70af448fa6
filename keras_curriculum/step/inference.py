"""Inference passes, which go the way that `evaluate` goes and leave the model's state alone."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Fields, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.examples import Examples
from keras_curriculum.step import backends, distribution

_PROBED_ROWS = 4


def has_preprocessor(model: keras.Model) -> bool:
    """A KerasHub task preprocesses in `fit`, `evaluate` and `predict`, but not in `model(x)`."""
    return hasattr(model, "preprocess_samples")


def takes_sparse_inputs(model: keras.Model) -> bool:
    """JAX would compile anew for each number of stored values, and PyTorch takes none."""
    inputs = batches.leaves_of(getattr(model, "inputs", None))
    return keras.backend.backend() == "tensorflow" and any(tensor.sparse for tensor in inputs)


def _as_python_text(leaf: Any) -> Any:
    """KerasHub's tokenizers take lists of `str` on every backend."""
    if getattr(leaf, "dtype", None) != np.dtype(object):
        return leaf
    return np.frompyfunc(lambda t: t.decode() if isinstance(t, bytes) else t, 1, 1)(leaf).tolist()


def model_batches(model: keras.Model, examples: Examples, rows: Rows, size: int) -> Iterator[Batch]:
    """Rows in rising order, as the model's step would get them."""
    for batch in examples.read(rows, size, sparse=takes_sparse_inputs(model)):
        if has_preprocessor(model):
            parts = (keras.tree.map_structure(_as_python_text, p) for p in batches.split(batch))
            batch = batches.map_leaves(batches.on_host, model.preprocess_samples(*parts))
        yield batch


def rows_per_pass(model: keras.Model, examples: Examples, batch_size: int | None = None) -> int:
    """Inference runs on one device, so it takes that device's share of a batch."""
    share = (batch_size or examples.batch_size) // distribution.count_replicas(model)
    return max(1, min(share, examples.num_examples))


def fixed_batch_size(model: keras.Model) -> int | None:
    return next((a.shape[0] for a in batches.leaves_of(getattr(model, "inputs", None))), None)


def dense_width(model: keras.Model) -> float:
    """The values in all of an example's activations. Infinite unless each is known, and flat."""
    if not isinstance(model, keras.Sequential | keras.Function) or fixed_batch_size(model):
        return math.inf
    if any(isinstance(layer, keras.Model) for layer in model.layers):
        return math.inf
    inputs = getattr(model, "inputs", None)
    outputs = [getattr(layer, "output", None) for layer in model.layers]
    shapes: Any = [getattr(a, "shape", ()) for a in keras.tree.flatten([inputs, outputs])]
    return sum(shape[1] if len(shape) == 2 and shape[1] else math.inf for shape in shapes)


def first_batch(model: keras.Model, examples: Examples) -> Batch:
    """A few examples, after which the model is built."""
    distribution.check_model(model)
    size = fixed_batch_size(model) or min(_PROBED_ROWS, rows_per_pass(model, examples))
    if (
        has_preprocessor(model)
        or takes_sparse_inputs(model)
        or size > batches.count_rows(examples.probe)
    ):
        batch = next(model_batches(model, examples, np.arange(size) % examples.num_examples, size))
    else:
        batch = batches.map_leaves(lambda leaf: _first_rows(leaf, size), examples.probe)
    if not model.built or not all(layer.built for layer in model.layers):
        model(backends.current().as_tensors(batches.split(batch)[0]), training=False)
    return batch


def _first_rows(leaf: Any, size: int) -> Any:
    return leaf if type(leaf).__name__ == "SparseTensor" else leaf[:size]


def run_on_rows(
    function: Callable[[Batch], Fields],
    model: keras.Model,
    examples: Examples,
    rows: Rows,
    size: int,
) -> Fields:
    """Joins what `function` gives for each batch of `rows`, which are in rising order."""
    # Repeats of the last row keep every batch one shape, so that nothing is compiled again.
    padded = np.pad(rows, (0, -len(rows) % size), mode="edge")
    results = [function(batch) for batch in model_batches(model, examples, padded, size)]
    on_host = batches.concatenate(batches.map_leaves(keras.ops.convert_to_numpy, results))
    return batches.take(on_host, slice(len(rows)))
