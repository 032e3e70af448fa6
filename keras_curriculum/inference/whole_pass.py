"""One inference pass over all the examples, as `audit` and `embed` make it."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Data, Fields
from keras_curriculum.data.batches import leaves_of, split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.detection import is_tf_dataset
from keras_curriculum.step import distribution
from keras_curriculum.step.inference import rows_per_pass, run_on_rows


def read_examples(model: keras.Model, data: Data, batch_size: int, reading: Reading) -> Examples:
    """Reads `data` as `predict` would, where the model's inputs settle what it means."""
    distribution.check_model(model)
    if isinstance(data, Examples):
        return data
    if isinstance(data, list | tuple) and data:
        is_flat = is_as_given(reading) and all(hasattr(part, "shape") for part in data)
        if is_flat and len(data) == len(_input_ranks(model)) > 1:
            data = (tuple(data),)
    elif is_tf_dataset(data) and is_as_given(reading) and fits_as_batches(model, data):
        from keras_curriculum.data.sources.stream import Stream

        data = Stream(data, batched=True)
    return Examples(data, batch_size, **reading)


def is_as_given(reading: Reading) -> bool:
    return all(value is None for name, value in reading.items() if name != "ids")


def fits_as_batches(model: keras.Model, dataset: Any) -> bool:
    """Whether the elements of a `tf.data.Dataset` have the axes that the model takes."""
    ranks = [spec.shape.rank or 0 for spec in leaves_of(split(dataset.element_spec)[0])]
    has_rows = all(spec.shape.rank for spec in leaves_of(dataset.element_spec))
    return has_rows and sorted(ranks) == _input_ranks(model)


def _input_ranks(model: keras.Model) -> list[int]:
    """A subclassed model knows only the shapes that it was built for."""
    if inputs := getattr(model, "inputs", None):
        return sorted(len(tensor.shape) for tensor in inputs)
    shape = (model.get_build_config() or {}).get("input_shape")
    is_one_shape = isinstance(shape, tuple | list) and not any(map(keras.tree.is_nested, shape))
    return [len(shape or ())] if is_one_shape else []


def with_progress(function: Callable[[Any], Any], count: int | None, verbose: int) -> Any:
    """The same function, which moves a progress bar of `count` steps."""
    bar = keras.utils.Progbar(count, verbose=2 if verbose == 2 else 1)

    def counted(batch: Batch) -> Any:
        result = function(batch)
        bar.add(1)
        return result

    return counted if verbose else function


def run_on_all(
    function: Callable[[Batch], Fields], model: keras.Model, examples: Examples, verbose: int
) -> Fields:
    """Joins what `function` gives for each batch."""
    rows, size = np.arange(examples.num_examples), rows_per_pass(model, examples)
    counted = with_progress(function, -(-len(rows) // size), verbose)
    return run_on_rows(counted, model, examples, rows, size)
